"""Whole losses, on a network that always gives even odds of two actions and a value of 0."""

import math
from dataclasses import replace

import pytest
import torch
from gymnasium.spaces import Discrete

from pipeline.algorithms.objective import Objective
from pipeline.config.schema import AlgoConfig
from tests.models.builders import build_model, play

LOG_2 = math.log(2)
PLAIN = {
    "gamma": 0.5,
    "gae_lambda": 1.0,
    "returns": "nstep",
    "clip": None,
    "normalize_advantages": False,
    "value_coef": 0.5,
    "loss_reduction": "mean",
}


def loss_of(ratio=1.0, entropy_coef=0.0, model=None, fresh=True, **algo):
    """Rewards 2 and 4, and then a termination and its spare row: the returns are 4 and 4."""
    model = model or build_model(actions=Discrete(2), normalize_returns=False)
    for parameter in model.parameters():
        parameter.detach().zero_()
    ends = torch.tensor([[False], [True], [False]])
    batch = replace(
        play(model, steps=3, agents=1),
        reward=torch.tensor([[2.0], [4.0], [99.0]]),
        valid=torch.tensor([[True], [True], [False]]),
        extras={"log_prob": torch.full((3, 1), math.log(0.5 / ratio))},
        terminated=ends,
        ended=ends,
    )
    loss, parts = Objective(model).loss(batch, AlgoConfig(**PLAIN | algo), entropy_coef, fresh)
    return {name: value.item() for name, value in {"loss": loss, **parts}.items()}


def test_the_loss_adds_policy_and_value_and_subtracts_entropy():
    assert loss_of(entropy_coef=0.1)["loss"] == pytest.approx(4 * LOG_2 + 0.5 * 16 - 0.1 * LOG_2)


def test_a_summed_loss_counts_valid_rows_only():
    assert loss_of(loss_reduction="sum")["loss"] == pytest.approx(2 * loss_of()["loss"])


def test_clipped_rewards_set_the_targets():
    assert loss_of(reward_clip=1.0)["value_loss"] == pytest.approx((1.5**2 + 1**2) / 2)


def test_the_clipped_objective_caps_the_ratio():
    assert loss_of(ratio=2, clip=0.2, returns="gae")["policy_loss"] == pytest.approx(-1.2 * 4)


@pytest.mark.parametrize(("ratio", "advantages"), [(0.5, (0.5 * 3, 0.5 * 4)), (2, (4, 4))])
def test_vtraces_policy_gradient_is_weighted_once_by_the_capped_ratio(ratio, advantages):
    assert loss_of(ratio, returns="vtrace")["policy_loss"] == pytest.approx(LOG_2 * sum(advantages) / 2)


@pytest.mark.parametrize(("fresh", "count", "mean"), [(True, 2, 4), (False, 0, 0)])
def test_the_return_normaliser_sees_valid_targets_of_fresh_batches(fresh, count, mean):
    model = build_model(actions=Discrete(2), normalize_returns=True)
    loss_of(model=model, fresh=fresh)
    assert (model.returns.count, model.returns.mean) == (count, mean)
