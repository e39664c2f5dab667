"""A callback's calls on the running environments."""

import os
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv

from pipeline import ConfigError, EnvError, WorkerError
from tests.callbacks.subjects import AtStart, Levelled, train
from tests.support.probes import laid_out
from tests.support.running import episodes_of, train_in_processes
from tests.support.toys import Affine

VECTORS = laid_out("NEXT_STEP", Levelled)
LAYOUTS = {
    "single": Levelled,
    "wrapped": lambda env_index: Affine(Levelled(env_index)),
    "vector": VECTORS,
    "vector of wrapped": laid_out("SAME_STEP", lambda env_index: Affine(Levelled(env_index))),
}


def ask(question, env=Levelled, *overrides):
    train(start := AtStart(lambda callback: question(callback.training_env)), "total_steps=32", *overrides, env=env)
    return start.seen


class TestTwoRealActors:
    @pytest.fixture(scope="class")
    @staticmethod
    def run(tmp_path_factory):
        def questions(callback):
            envs = callback.training_env
            answers = {"processes": envs.env_method("process"), "chosen": envs.get_attr("index", [3, 0])}
            answers["raised"] = envs.env_method("raise_pay", 1, bonus=1)
            envs.set_attr("pay", 3, indices=2)
            return answers | {"pays": envs.get_attr("pay")}

        def until_all_have_changed(locals_, globals_):
            episodes = locals_["episodes"]
            latest.update(zip(episodes.agents, episodes.returns, strict=True))
            return latest != {0: 10, 1: 10, 2: 15, 3: 10}

        start, latest = AtStart(questions), {}
        overrides = "topology.actors=2", "topology.envs_per_actor=2", "total_steps=null", "max_seconds=30"
        callbacks, folder = [start, until_all_have_changed], tmp_path_factory.mktemp("run")
        result = train_in_processes(Levelled, *overrides, callbacks=callbacks, run_dir=folder)
        return SimpleNamespace(folder=result.run_dir, **start.seen)

    def test_make_the_calls_themselves(self, run):
        assert len(set(run.processes) - {os.getpid()}) == 2

    def test_answer_in_the_order_of_the_environments(self, run):
        assert run.raised == [0, 1, 2, 3]

    def test_answer_in_the_order_of_indices(self, run):
        assert run.chosen == [3, 0]

    def test_set_only_the_chosen_environment(self, run):
        assert run.pays == [2, 2, 3, 2]

    def test_train_on_the_changed_environments(self, run):
        latest = {int(row["agent"]): float(row["return"]) for row in episodes_of(run.folder)}
        assert latest == {0: 10, 1: 10, 2: 15, 3: 10}


def test_a_method_that_raises_in_an_actor_fails_the_run_with_its_traceback():
    with pytest.raises(WorkerError, match=r"(?s)in fail.*no such level"):
        train_in_processes(Levelled, callbacks=[AtStart(lambda callback: callback.training_env.env_method("fail"))])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_method_reaches_each_environment(layout):
    answers = ask(lambda envs: (envs.env_method("raise_pay", 1, bonus=2), envs.get_attr("pay")), LAYOUTS[layout])
    assert answers == ([0, 1, 2, 3], [3] * 4)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_attribute_is_set_on_the_layer_that_has_it(layout):
    assert ask(lambda envs: envs.set_attr("index", [7, 8]) or envs.env_method("raise_pay", 1), LAYOUTS[layout]) == (
        [[7, 8]] * 4
    )


@pytest.mark.parametrize("layout", ["single", "vector"])
def test_a_misspelt_attribute_is_not_created(layout):
    with pytest.raises(EnvError, match="asked for pey"):
        ask(lambda envs: envs.set_attr("pey", 1), LAYOUTS[layout])


def test_getting_a_method_of_a_vector_environment_does_not_call_it():
    assert all(map(callable, ask(lambda envs: envs.get_attr("fail"), VECTORS)))


def test_calls_reach_the_processes_of_an_asynchronous_vector_environment():
    def asynchronous(num_envs):
        return AsyncVectorEnv([Levelled] * num_envs, context="spawn")

    answers = ask(
        lambda envs: envs.set_attr("pay", 2) or envs.get_attr("pay"), asynchronous, "topology.envs_per_actor=1"
    )
    assert answers == [2]


def test_a_native_vector_environment_answers_for_all_of_its_own():
    def question(envs):
        return envs.set_attr("gravity", 1.6) or envs.get_attr("gravity")

    assert ask(question, "CartPole-v1", "env.vector=true") == [1.6] * 4


def test_a_recorded_environment_answers_beside_a_vector_environment():
    assert ask(lambda envs: envs.env_method("raise_pay", 1), VECTORS, "snapshots=every_100") == [0, 1, 2, 3]


def test_part_of_a_vector_environment_can_be_read():
    assert ask(lambda envs: envs.get_attr("index", 3), VECTORS) == [3]


def test_part_of_a_vector_environment_cannot_be_changed():
    with pytest.raises(EnvError, match="Leave out indices"):
        ask(lambda envs: envs.set_attr("pay", 1, 3), VECTORS)


def test_indices_may_come_from_numpy():
    assert ask(lambda envs: envs.get_attr("index", np.int64(2)) + envs.get_attr("index", np.arange(2))) == [2, 0, 1]


def test_an_index_out_of_range_is_refused():
    with pytest.raises(ConfigError, match="The environments are 0 to 3"):
        ask(lambda envs: envs.get_attr("pay", 4))
