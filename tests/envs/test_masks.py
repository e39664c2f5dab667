import numpy as np
import pytest
from gymnasium.spaces import Dict, Discrete, MultiDiscrete
from gymnasium.vector import AsyncVectorEnv, AutoresetMode

from pipeline import EnvError
from pipeline.envs.actions import ActionCodec
from pipeline.envs.masks import MaskReader
from tests.support.running import OnStep, train_in_processes, train_inline
from tests.support.toys import UNIT, Affine, OneLegal, vectorised

SOURCES = ["observation", "info", "method"]
LIVE = np.ones(1, bool)


@pytest.mark.parametrize("source", SOURCES)
def test_an_lstm_with_one_legal_action_of_2000_takes_it_with_no_entropy(source):
    entropies = OnStep(lambda callback: callback.locals["losses"]["entropy"])
    train_inline(lambda: OneLegal(source), "model.lstm=[16]", callbacks=[entropies])  # it raises at an illegal one
    assert set(entropies.seen) == {0.0}


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("source", SOURCES)
def test_a_vector_environment_never_gets_an_illegal_action(source, mode):
    assert train_inline(vectorised(lambda: OneLegal(source, 50), mode)).status == "finished"


def test_the_mask_method_is_found_in_an_asynchronous_vector_environment():
    def make(num_envs):
        return AsyncVectorEnv([lambda: OneLegal("method", 50)] * num_envs)

    assert train_in_processes(make).status == "finished"


def test_the_mask_method_is_found_under_a_wrapper():
    assert train_inline(lambda: Affine(OneLegal("method", 50))).status == "finished"


@pytest.mark.parametrize("source", SOURCES)
def test_an_all_false_mask_on_a_live_agent_is_an_error(source):
    with pytest.raises(EnvError, match=r"step 2 of episode 1: the action mask is all false"):
        train_inline(lambda: OneLegal(source, stuck_at=2))


def test_a_mask_that_only_step_gives_is_refused_and_not_ignored():
    class Late(OneLegal):
        def reset(self, *, seed=None, options=None):
            observation, _ = super().reset(seed=seed)
            self.mask[:] = 1
            return observation, {}

    with pytest.raises(EnvError, match=r"action.mask"):
        train_inline(lambda: Late("info", 50))


def test_an_all_false_mask_in_a_vector_environment_is_an_error():
    with pytest.raises(EnvError, match="all false"):
        train_inline(vectorised(lambda: OneLegal("info", stuck_at=2), AutoresetMode.NEXT_STEP))


def test_a_mask_may_be_nested_like_the_action_space():
    reader = MaskReader(ActionCodec(Dict({"a": Discrete(2), "b": UNIT, "c": MultiDiscrete([2, 3])})))
    mask = {"c": (np.int8([0, 1]), np.int8([1, 1, 0])), "b": None, "a": np.int8([1, 0])}
    assert reader.stack([mask], LIVE).tolist() == [[1, 0, 0, 1, 1, 1, 0]]


def test_each_choice_needs_a_legal_value_of_its_own():
    with pytest.raises(EnvError, match="all false"):
        MaskReader(ActionCodec(MultiDiscrete([2, 3]))).stack([[1, 1, 0, 0, 0]], LIVE)


def test_a_mask_of_the_wrong_size_is_refused():
    with pytest.raises(EnvError, match="has 2 entries"):
        MaskReader(ActionCodec(Discrete(3))).stack([[1, 1]], LIVE)
