"""What reaches the learner from real runs with frozen weights, however the environments reset."""

from collections import defaultdict
from itertools import count, islice
from typing import NamedTuple

import pytest
import torch

from pipeline.algorithms.objective import Objective
from tests.learning.harness import FROZEN, PROCESSES, Recorder, one_thread, train  # noqa: F401
from tests.support.probes import LAYOUTS, Counter, has_spare_rows, laid_out

# Batches of 5 sequences from groups of 3, so that rollouts are split between rounds.
SETTINGS = FROZEN | {
    "model.lstm": "[8,6]",
    "algo.batch_size": 40,
    "topology.actors": 2,
    "topology.envs_per_actor": 6,
    "total_steps": 1500,
}
RUNS = {
    **{layout: (layout, None, {}) for layout in LAYOUTS},
    "SAME_STEP of a fixed size": ("SAME_STEP", 3, {"model.shared_encoder": False}),
    "rollouts of one step": ("single", None, {"algo.rollout": 1, "algo.batch_size": 20, "total_steps": 500}),
    "single in processes": ("single", None, PROCESSES | {"topology.predictors": 2}),
    "SAME_STEP in processes": ("SAME_STEP", None, PROCESSES),
}


class Step(NamedTuple):
    episode: int
    step: int
    action: int
    reward: float
    first: bool
    terminated: bool
    ended: bool
    value: float
    next_value: float


@pytest.fixture(scope="module", params=RUNS)
def run(request, tmp_path_factory):
    layout, size, settings = RUNS[request.param]
    run = Recorder()
    run.result = train(laid_out(layout, Counter, size), SETTINGS | settings, [run], tmp_path_factory.mktemp("run"))
    run.spare_rows, run.steps = has_spare_rows(layout), defaultdict(list)  # by environment, as they arrived
    for batch in run.batches:
        fields = [batch.observations[0].long(), batch.action[..., 0].long()]
        fields += [getattr(batch, name) for name in Step._fields[3:]]
        for (env, *position), *rest in zip(*(by_agent(field, batch.valid) for field in fields), strict=True):
            run.steps[env].append(Step(*position, *rest))
    assert run.steps
    return run


def by_agent(rows, valid):
    return rows.transpose(0, 1)[valid.T].tolist()


def all_steps(run):
    return [(env, step) for env, steps in run.steps.items() for step in steps]


@torch.no_grad()
def values_from_the_start(model, env, episode):
    """Of each of an episode's observations, the final one included."""
    state, values = torch.zeros(1, model.state_size), []
    for step in range(Counter.length(env, episode) + 1):
        *_, value, state = model([torch.tensor([[env, episode, step]]).float()], state)
        values.append(value.item())
    return values


def test_every_step_arrives_once_and_in_order(run):
    for env, steps in run.steps.items():
        taken = ((episode, step) for episode in count() for step in range(Counter.length(env, episode)))
        assert [(step.episode, step.step) for step in steps] == list(islice(taken, len(steps)))


def test_every_step_has_its_own_action_and_reward(run):
    for env, step in all_steps(run):
        assert step.reward == Counter.reward(env, step.episode, step.step, step.action)


def test_no_step_joins_two_episodes(run):
    for env, step in all_steps(run):
        last = step.step == Counter.length(env, step.episode) - 1
        terminated, _ = Counter.flags(step.episode)
        assert (step.first, step.ended, step.terminated) == (step.step == 0, last, last and terminated)


def test_only_real_steps_are_counted(run):
    assert run.result.steps == len(all_steps(run))


def test_every_episode_is_reported_with_its_agent_return_and_length(run):
    returns, expected = defaultdict(float), []
    for env, step in all_steps(run):
        returns[env, step.episode] += step.reward
        if step.ended:
            expected.append((env, returns[env, step.episode], step.step + 1))
    reported = [row for some in run.episodes for row in zip(some.agents, some.returns, some.lengths, strict=True)]
    assert sorted(reported) == sorted(expected)


def test_the_learner_agrees_with_the_predictor_wherever_episodes_end(run):
    assert torch.cat([batch.ended for batch in run.batches], 1).any(1).all(), "some position saw no end"
    objective = Objective(run.model)
    for batch in run.batches:
        log_probs, _, values, _ = objective.evaluate(batch)
        torch.testing.assert_close(log_probs[batch.valid], batch.log_prob[batch.valid], rtol=0, atol=2e-6)
        torch.testing.assert_close(values[batch.valid], batch.value[batch.valid], rtol=0, atol=2e-6)


def test_values_and_bootstraps_remember_their_own_episode_and_no_other(run):
    for env, step in all_steps(run):
        if step.step == 0:
            expected = values_from_the_start(run.model, env, step.episode)
        assert step.value == pytest.approx(expected[step.step], abs=2e-6)
        if not step.terminated:
            assert step.next_value == pytest.approx(expected[step.step + 1], abs=2e-6)
