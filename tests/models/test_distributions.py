import pytest
import torch
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete
from torch.distributions import Categorical, Normal

from pipeline.envs.actions import ActionCodec
from pipeline.models.distributions import PolicyHead
from tests.models.builders import MIXED_ACTIONS, random_masks, random_noise

DISCRETE = {"one": Discrete(5), "even": MultiBinary(3), "ragged": MultiDiscrete([2, 5, 1]), "mixed": MIXED_ACTIONS}
DISCRETE["very ragged"] = MultiDiscrete([2, 300, 3, 1, 2])
CASES = [
    pytest.param(Box(-1, 1, (3,)), False, id="continuous"),
    *(pytest.param(space, False, id=name) for name, space in DISCRETE.items()),
    *(pytest.param(space, True, id=f"masked {name}") for name, space in DISCRETE.items()),
]
EXTREME_NOISE = [2.0**-24, 1 - 2.0**-24]


def head_of(space):
    torch.manual_seed(0)
    head = PolicyHead(4, ActionCodec(space), initial_std=0.5)
    torch.nn.init.normal_(head.linear.weight, std=0.5)
    return head


def pair(space, masked, rows=16, copies=1):
    """Our distribution, and one of torch's for each column of the action."""
    head, counts = head_of(space), ActionCodec(space).choice_counts
    features = torch.randn(rows, 4).repeat(copies, 1)
    mask = random_masks(space, rows).repeat(copies, 1) if masked else None
    outputs = head.linear(features).detach()
    logits, means = outputs[:, : sum(counts)], outputs[:, sum(counts) :]
    if masked:
        logits = logits.masked_fill(~mask, -torch.inf)
    choices = [Categorical(logits=part) for part in logits.split(counts, 1)] if counts else []
    with torch.no_grad():
        return head(features, mask), choices + [Normal(mean, 0.5) for mean in means.T]


@pytest.mark.parametrize(("space", "masked"), CASES)
def test_log_probabilities_equal_torchs(space, masked):
    ours, columns = pair(space, masked)
    actions = [column.sample() for column in columns]
    expected = sum(column.log_prob(action) for column, action in zip(columns, actions, strict=True))
    torch.testing.assert_close(ours.log_prob(torch.stack(actions, 1).float()), expected)


@pytest.mark.parametrize(("space", "masked"), CASES)
def test_entropy_equals_torchs(space, masked):
    ours, columns = pair(space, masked)
    torch.testing.assert_close(ours.entropy(), sum(column.entropy() for column in columns))


@pytest.mark.parametrize(("space", "masked"), CASES)
def test_the_mode_equals_torchs(space, masked):
    ours, columns = pair(space, masked)
    torch.testing.assert_close(ours.mode(), torch.stack([column.mode.float() for column in columns], 1))


@pytest.mark.parametrize(("space", "masked"), CASES)
def test_samples_come_as_often_as_their_probabilities_say(space, masked):
    draws = 2000
    ours, columns = pair(space, masked, rows=1, copies=draws)
    noise = torch.stack([(torch.randperm(draws) + 0.5) / draws for _ in columns], 1)  # evenly spread
    for column, samples, uniform in zip(columns, ours.sample(noise).T, noise.T, strict=True):
        if isinstance(column, Normal):
            torch.testing.assert_close(column.cdf(samples), uniform)
        else:
            frequencies = samples.long().bincount(minlength=column.probs.shape[1]) / draws
            torch.testing.assert_close(frequencies, column.probs[0], rtol=0, atol=2 / draws)


@pytest.mark.parametrize("noise", EXTREME_NOISE)
def test_the_most_extreme_noise_picks_a_legal_action(noise):
    head = head_of(Discrete(2000))
    mask = torch.rand(200, 2000) < torch.logspace(-4, 0, 200)[:, None]
    mask[:, 0], mask[:, -1], mask[:, 1000] = False, False, True
    actions = head(torch.randn(200, 4) * 5, mask).sample(torch.full((200, 1), noise))
    assert mask.gather(1, actions.long()).all()


def test_the_most_extreme_noise_gives_a_finite_number():
    policy = head_of(Box(-1, 1, (1,)))(torch.zeros(2, 4), None)
    assert policy.sample(torch.tensor(EXTREME_NOISE)[:, None]).isfinite().all()


def test_one_legal_action_has_no_entropy_and_no_gradient():
    head = head_of(Discrete(2000))
    policy = head(torch.randn(3, 4), torch.eye(2000, dtype=torch.bool)[[0, 7, 1999]])
    (policy.entropy() + policy.log_prob(policy.sample(random_noise(Discrete(2000), 3)))).sum().backward()
    assert policy.entropy().tolist() == [0, 0, 0]
    assert not head.linear.weight.grad.any()


def test_the_cost_of_choices_of_very_different_sizes_follows_their_sum():
    counts = [2] * 499 + [2000]
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: saved.append(tensor.numel()), lambda _: None):
        policy = head_of(MultiDiscrete(counts))(torch.zeros(4, 4), None)
        policy.entropy()
    assert max(saved) <= 2 * 4 * sum(counts)
    assert policy.describe()["probabilities"].count_nonzero(-1)[0].tolist() == counts
