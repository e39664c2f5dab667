"""The settings and hooks that change PPO: optimisers, the KL stop, value clipping, distributions and heads."""

import copy
import math

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, MultiDiscrete

import pipeline
from pipeline import ConfigError, TrainingError
from pipeline.algorithms.objective import Objective
from pipeline.config.schema import AlgoConfig
from pipeline.models.auxiliary import Sizes, TrainingRows
from pipeline.models.continuous import Betas, Gaussians, SquashedGaussians
from pipeline.models.curiosity import RandomDistillation
from tests.learning.algorithms import runtime_of, train_round
from tests.learning.harness import FROZEN, Recorder, one_thread, train  # noqa: F401
from tests.models.builders import MIXED_OBSERVATIONS, build_model, play
from tests.support.probes import Aim, Constant, Counter, FarFromZero, Random
from tests.support.running import OnStep, episodes_of, metrics_of

CONTINUOUS = [("gaussian", True), ("tanh", False), ("tanh", True), ("beta", False)]


def head(name, **arguments):
    listed = "".join(f", {key}: {value}" for key, value in arguments.items())
    return {"+model.auxiliary.own": f"{{_target_: tests.algorithms.heads.{name}{listed}}}"}


def test_a_torch_optimiser_takes_the_steps_that_it_would_alone():
    model = build_model(normalize_observations=False, normalize_returns=False)
    model.value_head.requires_grad_(False)
    batch, alone = play(model), copy.deepcopy(model)
    entry = {"_target_": "torch.optim.AdamW", "weight_decay": 0.5}
    runtime = runtime_of(model, optimizer=entry, epochs=3, max_grad_norm=None)
    train_round(runtime, batch)
    optimizer = torch.optim.AdamW(alone.parameters(), lr=0.01, weight_decay=0.5)
    for _ in range(3):
        optimizer.zero_grad()
        Objective(alone).loss(batch, runtime.algorithm.hyperparameters, 0.01, False)[0].backward()
        optimizer.step()
    torch.testing.assert_close(model.state_dict(), alone.state_dict())


@pytest.mark.parametrize(
    "optimizer",
    [
        "torch.optim.AdamW, betas: [0.8, 0.9]",
        "torch.optim.Muon",
        "torch.optim.NAdam",
        "tests.algorithms.heads.two_rates",
    ],
)
def test_any_optimiser_resumes_exactly(optimizer):
    settings = {"algo.optimizer": f"{{_target_: {optimizer}}}", "deterministic": True, "algo.schedule_steps": 500}
    settings["algo.lr_final_scale"] = 0.1
    whole = train(FarFromZero, settings, [run := Recorder()], run_dir="whole")
    for steps in (200, 512):
        pieces = train(FarFromZero, settings | {"total_steps": steps})
    assert pieces.weights_sha256 == whole.weights_sha256
    assert not any(torch.equal(each, run.initial_weights[name]) for name, each in run.model.named_parameters())


@pytest.mark.parametrize(
    ("optimizer", "message"),
    [
        ("adamw", "Use one of adam, rmsprop, or a mapping like"),
        ("{_target_: torch.optim.AdamW, lr: 0.1}", "Use algo.lr=0.1"),
        ("{_target_: torch.optim.AdamW, weight_decai: 0.1}", "Did you mean weight_decay"),
        ("{_target_: torch.optim.AdamW, weight_decay: -1}", "cannot be built: Invalid weight_decay"),
        ("{_target_: torch.optim.LBFGS}", "evaluates the loss by itself"),
    ],
)
def test_an_optimiser_that_cannot_work_is_refused(optimizer, message):
    with pytest.raises(ConfigError, match=message):
        train(Constant, {"algo.optimizer": optimizer})


def test_epochs_stop_before_the_step_that_is_past_the_target_kl():
    def divergences(**algo):
        model = build_model(normalize_observations=False)
        return [metrics["approx_kl"] for metrics in train_round(runtime_of(model, epochs=9, **algo), play(model))]

    every = divergences()
    assert every[2] < every[3]
    assert divergences(target_kl=(every[2] + every[3]) / 2 / 1.5) == every[:3]


def test_a_run_goes_on_however_small_the_target_kl():
    result = train(FarFromZero, {"algo.target_kl": 1e-12, "algo.epochs": 3, "algo.minibatches": 2})
    assert pipeline.load_policy(result.run_dir).weights_version == pytest.approx(result.steps / 128, abs=1.5)


def test_value_clipping_and_the_diagnostics_are_stable_baselines3s():
    model = build_model(normalize_returns=False)
    batch = play(model)
    batch.value.add_(torch.randn_like(batch.value))
    batch.log_prob.add_(0.3 * torch.randn_like(batch.value))
    _, parts = Objective(model).loss(batch, AlgoConfig(value_clip=0.5, gamma=0.0), 0.0, False)
    log_probs, _, values, _ = Objective(model).evaluate(batch)
    ratios, values, old, returns = (
        each[batch.valid].detach().numpy()
        for each in ((log_probs - batch.log_prob).exp(), values, batch.value, batch.reward)
    )
    assert parts["value_loss"].item() == pytest.approx(np.mean((old + np.clip(values - old, -0.5, 0.5) - returns) ** 2))
    assert parts["clip_fraction"].item() == pytest.approx(np.mean(abs(ratios - 1) > 0.2))
    assert parts["explained_variance"].item() == pytest.approx(1 - np.var(returns - values) / np.var(returns), abs=1e-5)


def test_the_diagnostics_and_the_length_of_episodes_are_logged():
    row = metrics_of(train(Constant).run_dir)[-1]
    assert row["episode_length"] == 5 and {"explained_variance", "clip_fraction", "approx_kl"} <= row.keys()


def bounded(kind, first, second, rows):
    first, second = torch.full((rows, 1), first), torch.full((rows, 1), second)
    return Betas(first, second) if kind == "beta" else SquashedGaussians(Gaussians(first, second.log()))


@pytest.mark.parametrize(
    ("kind", "first", "second"),
    [("tanh", 0.5, 0.3), ("tanh", -0.3, 1.2), ("beta", 1.0, 1.0), ("beta", 1.01, 30.0), ("beta", 400.0, 150.0)],
)
def test_a_bounded_distribution_samples_from_its_density_and_knows_its_entropy(kind, first, second):
    grid = torch.linspace(-1, 1, 200_001)[1:-1, None]
    distribution = bounded(kind, first, second, len(grid))
    log_density = distribution.log_prob(grid).double()
    expected = distribution.to_torch(torch.Size([len(grid)])).log_prob(grid)
    torch.testing.assert_close(log_density.float(), expected, rtol=1e-3, atol=2e-3)
    masses = log_density.exp() * 1e-5
    assert distribution.entropy()[0].item() == pytest.approx(-(masses * log_density).sum().item(), abs=2e-3)
    noise = torch.linspace(0.001, 0.999, 100)[:, None]
    below = masses.cumsum(0)[
        torch.searchsorted(grid[:, 0].contiguous(), bounded(kind, first, second, 100).sample(noise))
    ]
    torch.testing.assert_close(below.float(), noise, rtol=0, atol=2e-3)


@pytest.mark.parametrize(("distribution", "state_dependent"), CONTINUOUS)
def test_each_distribution_learns_and_exports(distribution, state_dependent):
    settings = {"model.distribution": distribution, "model.state_dependent_std": state_dependent, "algo.gamma": 0}
    result = train(Aim, settings | {"algo.epochs": 4, "algo.lr": 0.01, "total_steps": 30_000, "target_return": -6})
    assert result.status == "stopped"
    if distribution == "beta":
        pytest.importorskip("pipeline.export").export_policy("run", "run.onnx")


def test_a_bounded_distribution_needs_bounds():
    with pytest.raises(ConfigError, match=r"model.distribution=beta keeps actions between their bounds"):
        train(lambda: Random(Box(0, 1, (1,)), Box(0, np.inf, (1,))), {"model.distribution": "beta"})


@pytest.mark.parametrize(
    ("actions", "distribution"),
    [(Counter.action_space, "gaussian"), (MultiDiscrete([2, 3]), "gaussian")]
    + [(Box(-2, 2, (2,)), name) for name in ("gaussian", "tanh", "beta")],
)
def test_a_head_sees_the_policy_and_the_advantages(actions, distribution):
    run = Recorder()
    settings = FROZEN | head("Witness") | {"model.lstm": "[4]", "model.distribution": distribution, "total_steps": 100}
    train(lambda: Random(Box(0, 1, (1,)), actions), settings, [run])
    features, rows = run.model.auxiliary["own"].seen
    batch = run.batches[-1]
    action = rows.action[..., 0] if actions.shape == () else rows.action
    for found, expected in [
        (features.log_prob, rows.old_log_prob),
        (features.distribution.log_prob(action), batch.log_prob),
        (features.value, batch.value),
        (rows.returns - rows.advantage, batch.value),
    ]:
        torch.testing.assert_close(found[batch.valid], expected[batch.valid], rtol=1e-4, atol=1e-4)
    assert all(each.requires_grad for each in (features.log_prob, features.entropy, features.value))
    assert torch.equal(rows.state, batch.initial_state) and torch.equal(rows.first, batch.first)
    assert (len(features), len(rows)) == (2, 5)


def test_a_heads_loss_on_the_value_trains_it_in_the_rewards_units():
    settings = head("PullValue") | {"algo.value_coef": 0, "total_steps": 6000, "algo.lr": 0.1, "algo.lr_final_scale": 0}
    result = train(Constant, settings | {"algo.gamma": 0.5, "algo.epochs": 2})
    assert pipeline.load_policy(result.run_dir).act([1]).value == pytest.approx(3, abs=0.2)


@pytest.mark.parametrize("algo", [{"algo.epochs": 3}, {"algo": "r2d2", "algo.replay_start": 0}], ids=["appo", "r2d2"])
def test_a_bonus_is_trained_on_once_per_rollout_and_never_reported(algo):
    run, rounds = Recorder(), OnStep(lambda callback: callback.agent.num_time_steps)
    settings = head("PayFor", action=0) | algo | {"total_steps": 2000, "algo.gamma": 0.0, "algo.lr": 0.02}
    result = train(Constant, settings, [run, rounds])
    decision = pipeline.load_policy(result.run_dir).act([1])
    assert (decision.action, decision.value) == (0, pytest.approx(3, abs=0.3))
    assert {float(row["return"]) for row in episodes_of(result.run_dir)} == {5}
    assert run.model.auxiliary["own"].calls == len(set(rounds.seen))
    assert "own_bonus" in metrics_of(result.run_dir)[-1]


@pytest.mark.parametrize(
    ("name", "error", "message"), [("MeanBonus", ConfigError, "one value per row"), ("NanBonus", TrainingError, "NaN")]
)
def test_a_bonus_that_cannot_be_used_is_refused_by_name(name, error, message):
    with pytest.raises(error, match=rf"model.auxiliary.own: bonus\(\) .*{message}"):
        train(Constant, head(name))


def test_curiosity_fades_for_what_it_has_seen_and_not_for_the_rest():
    torch.manual_seed(0)
    curiosity = RandomDistillation(Sizes(Box(-9, 9, (2,)), None, 1, 1))
    optimizer = torch.optim.Adam(curiosity.parameters(), lr=3e-3)

    def rows_near(centre):
        seen = centre + torch.randn(8, 8, 2)
        return TrainingRows(seen, None, None, torch.ones(8, 8, dtype=torch.bool), None).knowing(next_observation=seen)

    bonuses = []
    for _ in range(150):
        rows = rows_near(0)
        bonuses.append(curiosity.bonus(None, rows).mean().item())
        optimizer.zero_grad()
        curiosity.loss(None, rows).mean().backward()
        optimizer.step()
    assert 0.3 < bonuses[0] <= 1 and bonuses[-1] < bonuses[0] / 5
    assert curiosity.bonus(None, rows_near(5)).mean() > 10 * bonuses[-1]


def test_curiosity_scales_each_column_of_a_table_by_itself():
    units = torch.logspace(0, 3, 20)
    table = torch.randn(8, 16, 30, 20) * units
    rows = TrainingRows(table, None, None, torch.ones(8, 16, dtype=torch.bool), None).knowing(next_observation=table)
    curiosity = RandomDistillation(Sizes(Box(-math.inf, math.inf, (30, 20)), None, 1, 1))
    curiosity.bonus(None, rows)
    spreads = curiosity.normalizers[0](table).reshape(-1, 20).std(0)
    torch.testing.assert_close(spreads, torch.ones(20), atol=0.1, rtol=0)


def test_curiosity_takes_any_observation():
    settings = {"+model.auxiliary.new": "{_target_: pipeline.models.curiosity.RandomDistillation, width: 4}"}
    result = train(lambda: Random(MIXED_OBSERVATIONS, Counter.action_space), settings | {"total_steps": 100})
    assert 0 < metrics_of(result.run_dir)[-1]["new_bonus"] < math.inf


def test_init_from_may_take_only_the_layers_that_fit():
    pipeline.new_policy(FarFromZero, ["model.hidden=[32]", "seed=5"]).save("old.safetensors")
    with pytest.raises(ConfigError, match="action space"):
        train(Aim, {"init_from": "old.safetensors"})
    run = Recorder()
    result = train(Aim, {"init_from": "old.safetensors", "init_strict": False, "total_steps": 1}, [run])
    old = pipeline.load_policy("old.safetensors").model.state_dict()
    assert torch.equal(run.initial_weights["towers.0.encoder.mlp.0.weight"], old["towers.0.encoder.mlp.0.weight"])
    assert "start afresh: policy_head, policy_head.linear." in (result.run_dir / "train.log").read_text()
