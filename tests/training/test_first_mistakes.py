"""What a new user is likely to type, which must work or be warned of."""

import sys

import numpy as np
import pytest

import pipeline
from pipeline.config.compose import compose
from tests.support.running import execute, train_inline
from tests.support.toys import OneLegal, Paid


def test_an_id_without_a_preset_gets_the_general_settings():
    assert compose(["env.id=Acrobot-v1"])[0] == compose(["env=gym", "env.id=Acrobot-v1"])[0]


def test_an_id_with_a_preset_keeps_its_tuning():
    assert compose(["env=cartpole", "env.id=CartPole-v0"])[0].algo == compose([])[0].algo


def test_callbacks_are_an_attribute_of_the_package():
    done = execute(sys.executable, "-c", "import pipeline; print(pipeline.callbacks.BaseCallback.__name__)")
    assert done.stdout == "BaseCallback\n"


def test_far_more_environments_than_a_batch_holds_are_warned_of(caplog):
    train_inline(Paid, "topology.envs_per_actor=400")
    assert "about 100 gradient steps old" in caplog.text


def test_a_wrapper_that_insists_on_a_tuple_gets_one():
    result = train_inline(Paid, "env.wrappers=[{_target_: gymnasium.wrappers.ReshapeObservation, shape: [2,1]}]")
    assert pipeline.load_policy(result.run_dir).observation_space.shape == (2, 1)


def test_acting_without_the_mask_of_training_is_warned_of():
    policy = pipeline.load_policy(train_inline(lambda: OneLegal("info", actions=5)).run_dir)
    with pytest.warns(UserWarning, match="action_mask="):
        policy.act(np.zeros(2))
