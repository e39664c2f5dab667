import shlex

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import TransformReward

import pipeline
from pipeline import EnvError
from pipeline.evaluation import Evaluation
from tests.support.running import OnStep, episodes_of, metrics_of, train_inline
from tests.support.toys import LENGTH, Paid, vectorised


class Shaped(Paid):
    """Pays 1 a step. Its training reward is ten times the step's number, and the second step has none."""

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=seed)[0], {"training_reward": -99.0}

    def step(self, action):
        *result, _ = super().step(action)
        return *result, {} if self.steps == 2 else {"training_reward": 10.0 * self.steps}


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_the_training_reward_is_learnt_from_and_the_plain_one_is_reported(mode):
    def rewards(callback):
        batch = callback.locals["batch"]
        return set(batch.reward[batch.valid].tolist())

    watch = OnStep(rewards)
    result = train_inline(vectorised(Shaped, mode) if mode else Shaped, "total_steps=32", callbacks=[watch])
    assert set.union(*watch.seen) == {10, 1, 30, 40, 50}
    assert {float(row["return"]) for row in episodes_of(result.run_dir)} == {LENGTH}
    assert not any("info/training_reward" in row for row in metrics_of(result.run_dir))


def test_an_evaluated_policy_is_shown_the_reward_that_it_was_trained_on(monkeypatch):
    policy = pipeline.load_policy(train_inline(Shaped, "total_steps=1").run_dir)
    shown = []
    act = policy.act
    monkeypatch.setattr(policy, "act", lambda *arguments: shown.append(arguments[-1]) or act(*arguments))
    assert Evaluation(policy, sample=False).run(Shaped(), "Shaped", range(1)).returns == [LENGTH]
    assert shown == [0, 10, 1, 30, 40]


def test_a_training_reward_that_is_not_finite_is_named():
    with pytest.raises(EnvError, match=r"step 5 .*info\['training_reward'\] is nan"):
        train_inline(lambda: Paid(info={"training_reward": np.nan}))


def test_the_override_that_is_offered_for_a_list_of_rewards_trains():
    def team():
        return Paid(pay=[1.0, 2.0])

    with pytest.raises(EnvError, match=r"reward is \[1.0, 2.0\].*PettingZoo") as refusal:
        train_inline(team)
    override = shlex.split(str(refusal.value).partition("on their sum: ")[2])
    result = train_inline(team, *override, "total_steps=32")
    assert {float(row["return"]) for row in episodes_of(result.run_dir)} == {3 * LENGTH}


@pytest.mark.parametrize("mode", [None, AutoresetMode.NEXT_STEP])
@pytest.mark.parametrize("is_wrapped", [False, True])
def test_the_log_says_once_that_it_is_trained_on_and_names_a_wrapper_that_it_passes_by(mode, is_wrapped):
    def env():
        return TransformReward(Shaped(), lambda reward: -reward) if is_wrapped else Shaped()

    log = (train_inline(vectorised(env, mode) if mode else env, "total_steps=32").run_dir / "train.log").read_text()
    assert (log.count("learns from info['training_reward']"), log.count("TransformReward")) == (1, is_wrapped)
