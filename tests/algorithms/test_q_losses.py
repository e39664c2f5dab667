"""R2D2's and SAC's losses on real samples, against references that take one step of one sequence at a time."""

import math
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, MultiDiscrete
from torch import distributions

import pipeline
from pipeline.accel.recording import RECORDERS
from pipeline.algorithms.build import build_algorithm
from pipeline.algorithms.interface import Progress
from pipeline.algorithms.q_learning import sequence_priorities
from pipeline.data.batch import BONUS
from pipeline.envs.probe import probe
from pipeline.envs.recipe import Recipe
from pipeline.models.q_network import rescale, unrescale
from pipeline.models.soft_actor_critic import TwinCritics
from pipeline.ranks.collective import Collective
from tests.learning.harness import SETTINGS, one_thread  # noqa: F401
from tests.replay.collecting import rounds_of
from tests.support.probes import Counter

UNIT = 3.0  # of SAC's critics
CORES = {
    "none": {},
    "lstm": {"model.lstm": "[6]", "model.previous_action": True, "model.previous_reward": True},
    "ssm": {"model": "ssm", "model.memory.widths": "[8]"},
    "attention": {"model": "attention", "model.memory.widths": "[8]", "model.memory.window": 3},
}


class Masked(Counter):
    action_space = MultiDiscrete([3, 2])

    def judge(self, action):
        reward, *flags = super().judge(action.sum())
        return reward % 7, *flags

    def action_masks(self):
        return [self.steps % 2, 1, 1 - self.steps % 2, 1, 1]


class Steered(Counter):
    action_space = Box(-1, 1, (2,))

    def judge(self, action):
        return super().judge(action.sum())[0] % 7, *super().judge(0)[1:]


def prepared(name, core, device="cpu"):
    """An algorithm with a filled buffer, whose target network differs from its model."""
    env = Masked if name == "r2d2" else Steered
    settings = {"algo": name, "algo.burn_in": 3, "algo.n_step": 2, "algo.batch_size": 16, "algo.priority_exponent": 1}
    settings |= CORES[core] | {"model.critic_hidden": "[8]", "model.hidden": "[8]", "total_steps": 128}
    policy = pipeline.new_policy(env, [f"{key}={value}" for key, value in (SETTINGS | settings).items()])
    policy.config.algo.replay_start = 0
    algorithm = build_algorithm(policy.config, policy.model.train(), torch.device(device), Collective())
    algorithm.replay_source.allocate(probe(Recipe.from_config(policy.config.env, env), 0), 2**32)
    for batch in rounds_of(env, settings):
        algorithm.replay_source.add(batch)
    torch.manual_seed(0)
    with torch.no_grad():
        for parameter in (*algorithm.model.parameters(), *algorithm.target.parameters()):
            parameter += 0.2 * torch.randn_like(parameter)
    if name == "sac":
        algorithm.model.critics.unit.fill_(UNIT)
        algorithm.target.critics.unit.fill_(UNIT)
    algorithm.replay_source.prioritize(np.arange(1.0, 1 + algorithm.replay_source.take().valid.shape[1]))
    return algorithm


def stepped(backbone, sample, column):
    """The tower's output at each row of a sequence. The state carries no gradient out of the burn-in."""
    state, outputs = sample.state[column, None], []
    for row in range(len(sample.first)):
        state = state * ~sample.first[row, column]
        (tower,), states = backbone.step_towers(
            [leaf[row, column, None] for leaf in sample.observations],
            state.detach() if row == sample.burn_in else state,
        )
        if backbone.last_step:
            states.append(backbone.last_step(sample.action[row, column, None], sample.reward[row, column, None]))
        state = torch.cat(states, dim=1)
        outputs.append(tower)
    return outputs[sample.burn_in :]


def compress(x):
    return math.copysign(math.sqrt(abs(x) + 1) - 1, x) + 0.001 * x


def expand(y):
    low, high = -1e6, 1e6
    for _ in range(60):
        low, high = ((low + high) / 2, high) if compress((low + high) / 2) < y else (low, (low + high) / 2)
    return low


def q_table(model, tower, mask):
    """The Q-value of each legal pair of choices."""
    value, *advantages = model.q_head(model.hidden(tower.features))[0]
    centred = []
    for own, legal in ((advantages[:3], mask[:3]), (advantages[3:], mask[3:])):
        allowed = {index: each for index, each in enumerate(own) if legal[index]}
        centred.append({index: each - sum(allowed.values()) / len(allowed) for index, each in allowed.items()})
    return {(i, j): value + a + b for i, a in centred[0].items() for j, b in centred[1].items()}


def slow_r2d2(algorithm, sample):
    model, target, loss = algorithm.model, algorithm.target, 0
    for column in range(sample.valid.shape[1]):
        own, targets = stepped(model, sample, column), stepped(target, sample, column)
        masks, actions = sample.mask[sample.burn_in :, column], sample.action[sample.burn_in :, column].int()
        for row in sample.valid[:, column].nonzero()[:, 0]:
            after = sample.next_rows[row, column]
            candidates = q_table(model, own[after], masks[after])
            next_q = q_table(target, targets[after], masks[after])[max(candidates, key=candidates.get)].item()
            wanted = compress(sample.returns[row, column] + sample.discounts[row, column] * expand(next_q))
            q = q_table(model, own[row], masks[row])[tuple(actions[row].tolist())]
            loss = loss + sample.weights[row, column] * (q - wanted) ** 2 / 2
    return loss


def drawn(actor, tower, noise):
    mean, log_std = actor.policy_head.linear(actor.hidden(actor.summary(tower).detach()))[0].double().chunk(2)
    normal = distributions.Normal(mean, log_std.exp())
    unsquashed = normal.icdf(noise.double())
    log_prob = normal.log_prob(unsquashed) - torch.log(1 - unsquashed.tanh() ** 2)
    return unsquashed.tanh().float(), log_prob.sum().float()


def twin_q(critics, summary, action, change=lambda weight: weight):
    (first, last), (first_bias, last_bias) = (
        [change(each) for each in kind] for kind in (critics.weights, critics.biases)
    )
    inputs = torch.cat([summary[0], action])
    return [UNIT * ((inputs @ first[i] + first_bias[i, 0]).relu() @ last[i] + last_bias[i, 0])[0] for i in range(2)]


def slow_sac(algorithm, sample):
    model, target, loss = algorithm.model, algorithm.target, 0
    actor, log_ratio = model.actor, model.temperature["log_ratio"]
    temperature = 0.2 * log_ratio.exp().item()
    for column in range(sample.valid.shape[1]):
        own, targets = stepped(actor, sample, column), stepped(target.actor, sample, column)
        for row in sample.valid[:, column].nonzero()[:, 0]:
            after, noise = sample.next_rows[row, column], sample.noise[row, column]
            action, log_prob = drawn(actor, own[after], noise[2:])
            next_value = min(twin_q(target.critics, actor.summary(targets[after]), action)) - temperature * log_prob
            wanted = (sample.returns[row, column] + sample.discounts[row, column] * next_value).item()
            summary = actor.summary(own[row])
            taken = sample.action[sample.burn_in + row, column]
            critics_loss = sum(((q - wanted) / UNIT) ** 2 / 2 for q in twin_q(model.critics, summary, taken))
            action, log_prob = drawn(actor, own[row], noise[:2])
            actors_loss = temperature * log_prob - min(twin_q(model.critics, summary.detach(), action, torch.detach))
            loss = loss + sample.weights[row, column] * (critics_loss + actors_loss)
            loss = loss - log_ratio * (log_prob.item() - 2) / sample.valid.sum()
    return loss


@pytest.mark.parametrize("core", CORES)
@pytest.mark.parametrize(("name", "reference"), [("r2d2", slow_r2d2), ("sac", slow_sac)])
def test_the_loss_and_its_gradients_are_the_references(name, reference, core):
    algorithm = prepared(name, core)
    sample = algorithm.replay_source.take()
    assert sample.weights[sample.valid].unique().numel() > 1 or core != "none"
    parameters = list(algorithm.model.parameters())
    found, expected = (
        (loss, torch.autograd.grad(loss, parameters, allow_unused=True, materialize_grads=True))
        for loss in (algorithm.losses(sample).loss, reference(algorithm, sample))
    )
    torch.testing.assert_close(found, expected, rtol=2e-3, atol=2e-4)


@pytest.mark.parametrize("core", ["none", "lstm"])
@pytest.mark.parametrize("name", ["r2d2", "sac"])
def test_a_graph_makes_the_same_updates(name, core):
    plain = prepared(name, core)
    samples = [plain.replay_source.take(), plain.replay_source.release() or plain.replay_source.take()]
    graphed = build_algorithm(plain.config, type(plain.model)(plain.model.spec), plain.device, Collective())
    graphed.model.load_state_dict(plain.model.state_dict())
    graphed.replay_source = plain.replay_source
    graphed.use_graphs(RECORDERS["cpu"])
    for number, sample in enumerate(samples):
        assert graphed.update(sample, Progress(updates=number)) == plain.update(sample, Progress(updates=number))
    assert graphed.graph_fallback.status == "used"
    assert torch.equal(graphed.weights.parameters, plain.weights.parameters)


@pytest.mark.parametrize("core", CORES)
@pytest.mark.parametrize("name", ["r2d2", "sac"])
def test_an_update_stays_on_its_device_and_reads_nothing_back(name, core):
    algorithm = prepared(name, core)
    sample = algorithm.replay_source.take().map(lambda tensor: tensor.to("meta"))
    for network in (algorithm.model, algorithm.target):
        network.to("meta")
    losses = algorithm.losses(sample)
    losses.loss.backward()
    assert sequence_priorities(losses.errors, sample.valid).is_meta
    assert all(metric.is_meta for metric in losses.metrics.values())


@pytest.mark.parametrize(("period", "tau"), [(1, 0.25), (3, 1.0)])
def test_the_target_network_follows_at_its_period_and_rate(period, tau):
    algorithm = prepared("r2d2", "none")
    algorithm.config.algo.target_period, algorithm.config.algo.target_tau = period, tau
    own, target = algorithm.model.q_head.weight, algorithm.target.q_head.weight
    expected = own.detach().clone()
    for number in range(5):
        if number % period == 0:
            expected = expected + tau * (own.detach() - expected)
        algorithm.update(algorithm.replay_source.take(), Progress(updates=number))
        torch.testing.assert_close(target, expected)


def test_rescaling_is_the_papers_and_is_undone():
    values = torch.tensor([-1e5, -30, -1e-3, 0, 0.5, 2, 1e3, 1e6])
    torch.testing.assert_close(rescale(values), torch.tensor([compress(value) for value in values.tolist()]))
    torch.testing.assert_close(unrescale(rescale(values)), values, rtol=1e-5, atol=1e-6)


def test_a_priority_mixes_the_largest_and_the_mean_error_of_the_valid_rows():
    errors = torch.tensor([[1.0, -4, 9], [-3, 99, 9]])
    valid = torch.tensor([[True, True, False], [True, False, False]])
    torch.testing.assert_close(sequence_priorities(errors, valid), torch.tensor([2.9, 4, 3.45]))


@pytest.mark.parametrize(("gamma", "terms"), [(0.0, 1), (0.9, sum(0.81**step for step in range(500))), (1.0, 100)])
def test_the_critics_unit_follows_all_valid_rewards_so_far(gamma, terms):
    random = np.random.default_rng(0)
    rewards = random.normal(5, 20, (3, 200)).astype(np.float32)
    valid = random.random((3, 200)) < 0.7
    critics = TwinCritics(2, [4])
    for own_rewards, own_valid in zip(rewards, valid, strict=True):
        critics.fit_unit(torch.tensor(own_rewards), torch.tensor(own_valid), gamma, None)
    assert critics.unit.item() == pytest.approx(math.sqrt(terms * np.mean(rewards[valid] ** 2)), rel=1e-3)


def test_small_rewards_leave_the_critics_unit_at_one():
    critics = TwinCritics(2, [4])
    critics.fit_unit(torch.full((50,), 0.001), torch.ones(50, dtype=torch.bool), 0.99, None)
    assert critics.unit == 1


def test_a_sudden_large_reward_changes_the_unit_and_no_q():
    algorithm = prepared("sac", "none")
    networks = algorithm.model.critics, algorithm.target.critics
    inputs = torch.randn(5, algorithm.model.actor.summary_size), torch.rand(5, 2)
    shutil.rmtree("collected")
    batch, *_ = rounds_of(Steered, {"algo": "sac", "total_steps": 128})
    before = [critics(*inputs) for critics in networks]
    algorithm.observe(replace(batch, extras={BONUS: torch.tensor(1e4)}), None)
    assert networks[0].unit == networks[1].unit > 1000
    torch.testing.assert_close([critics(*inputs) for critics in networks], before)
