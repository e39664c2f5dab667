"""The faults of GA3C's navigation fork, looked for with its own model, algorithm and rollout of 50.

That each pixel learns its own label is in `test_model.py`, and the tuner's baseline is in `tests/tuning`.
"""

from collections import defaultdict
from itertools import count, islice

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict

import pipeline
from pipeline.algorithms.objective import Objective
from tests.learning.harness import Recorder, one_thread  # noqa: F401
from tests.support.probes import Probe, floats
from tests.support.running import OnStep, metrics_of, train_inline

ROLLOUT, BATCH, TOTAL_STEPS = 50, 100, 1500
NAV = ["model=nav", "model.lstm=[4,8]", "algo=a3c", "callbacks=[]"]
RAW = ["model.normalize_observations=false", "model.normalize_returns=false"]


class Corridor(Probe):
    """Shows (environment, episode, step) / 64. Its episodes end on either side of a rollout's end."""

    LENGTHS = (51, 101, 1, 50, 49, 100)
    observation_space = Dict(at=Box(0, np.inf, (3,)), depth=Box(0, 7, (2,), np.uint8))

    @classmethod
    def length(cls, env, episode):
        return cls.LENGTHS[(env + episode) % len(cls.LENGTHS)]

    @staticmethod
    def sight(env, episode, step):
        return {"at": floats(env, episode, step) / 64, "depth": np.uint8([step % 8, env])}

    def observe(self):
        return self.sight(self.index, self.episode, self.steps)

    def judge(self, action):
        return self.steps / 64, self.steps == self.length(self.index, self.episode), False


class PaidAtTheEnd(Corridor):
    def observe(self):
        return self.sight(0, 0, 64 * self.steps)

    def judge(self, action):
        return float(self.steps == 2), self.steps == 2, False


def positions(batch):
    """[T, B, 3]"""
    return (batch.observations[0] * 64).long()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """With frozen weights, and six environments on two actors."""
    sizes = f"algo.rollout={ROLLOUT} algo.batch_size={BATCH} topology.actors=2 topology.envs_per_actor=3"
    settings = [*NAV, *RAW, *sizes.split(), "algo.lr=0", f"total_steps={TOTAL_STEPS}"]
    run = Recorder()
    run.result = train_inline(Corridor, *settings, callbacks=[run], run_dir=tmp_path_factory.mktemp("run"))
    run.steps = defaultdict(list)  # by environment: (episode, step, action, reward, terminated)
    for batch in run.batches:
        fields = positions(batch), batch.action[..., 0].long(), batch.reward, batch.terminated
        for (env, *position), *rest in zip(
            *(each.transpose(0, 1)[batch.valid.T].tolist() for each in fields), strict=True
        ):
            run.steps[env].append((*position, *rest))
    return run


def test_a_later_rollout_starts_from_the_state_before_its_first_observation(run):
    policy, checked = pipeline.load_policy(run.result.run_dir), 0
    for batch in run.batches[:10]:
        for (env, episode, step), stored, valid in zip(
            positions(batch)[0].tolist(), batch.initial_state, batch.valid[0], strict=True
        ):
            if step == 0 or not valid:
                continue
            state, paid = None, 0.0
            for _, earlier, action, reward, _ in [row for row in run.steps[env] if row[0] == episode][:step]:
                state = policy.act(Corridor.sight(env, episode, earlier), state, reward=paid).state
                state[-3:] = action == 0, action == 1, reward  # it acted on samples, not on the likeliest
                paid = reward
            np.testing.assert_allclose(stored, state, atol=1e-5)
            checked += 1
    assert checked >= 8


def test_episodes_that_end_around_a_rollouts_end_are_trained_on_whole(run):
    for env, steps in run.steps.items():
        taken = ((episode, step) for episode in count() for step in range(Corridor.length(env, episode)))
        assert [row[:2] for row in steps] == list(islice(taken, len(steps)))
    ends = {step + 1 for steps in run.steps.values() for _, step, _, _, terminated in steps if terminated}
    assert ends == set(Corridor.LENGTHS)
    objective = Objective(run.model)
    for batch in run.batches:
        torch.testing.assert_close(objective.evaluate(batch)[2][batch.valid], batch.value[batch.valid])


def test_the_terminal_reward_is_learnt_from():
    """It is the only one, so without it the values would stay at 0."""
    settings = [*NAV, *RAW, "algo.lr=0.01", "total_steps=500"]
    policy = pipeline.load_policy(train_inline(PaidAtTheEnd, *settings).run_dir)
    first = policy.act(Corridor.sight(0, 0, 0))
    last = policy.act(Corridor.sight(0, 0, 64), first.state)
    assert 0.5 < min(first.value, last.value) < 1.2


def test_only_real_steps_count_towards_the_total_and_the_speed(run):
    real, result = sum(map(len, run.steps.values())), run.result
    assert result.steps == metrics_of(result.run_dir)[-1]["steps"] == real < len(run.batches) * BATCH
    assert result.steps_per_second * result.seconds == pytest.approx(real)


def test_total_steps_ends_the_run_and_counts_over_all_actors(run):
    assert len(run.steps) == 6
    assert run.result.status == "finished"
    assert TOTAL_STEPS <= sum(map(len, run.steps.values())) < TOTAL_STEPS + BATCH


def test_a3c_takes_its_first_step_as_tensorflows_rmsprop_does():
    def look(callback):
        head = callback.agent.model.value_head
        return head.weight.detach().clone(), head.weight.grad.clone()

    start = Recorder()
    train_inline(Corridor, *NAV, *RAW, "total_steps=1", callbacks=[start, first := OnStep(look)])
    after, gradient = first.seen[0]
    # The mean square starts at 1, and 0.1 is inside the root.
    expected = -5e-4 * gradient / (0.99 + 0.01 * gradient**2 + 0.1).sqrt()
    assert expected.abs().max() > 1e-4
    torch.testing.assert_close(after - start.initial_weights["value_head.weight"], expected, rtol=1e-3, atol=1e-8)
