import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from gymnasium.vector import AutoresetMode
from hypothesis import given

from pipeline import EnvError
from pipeline.envs.observations import ObservationReader
from tests.support.running import OnStep, train_inline
from tests.support.spaces import reordered, seeds, spaces
from tests.support.toys import UNIT, Strict, vectorised

NESTED = Dict({"arm": Dict({"angle": UNIT, "grip": Discrete(2)}), "goal": Box(-1, 1, (3,))})
OBSERVATION_SPACES = {
    "Discrete from 2": Discrete(19, start=2),
    "MultiDiscrete with starts": MultiDiscrete([3, 4], start=[-1, 10]),
    "MultiBinary": MultiBinary([2, 3]),
    "nested Tuple": Tuple([Discrete(3), Tuple([UNIT, Box(0, 1, (3,))])]),
    "scalar Box": Box(0, 1, ()),
    "integer Box": Box(-9, 9, (3,), np.int32),
    "float64 Box": Box(-1, 1, (3,), np.float64),
}


@given(spaces, seeds)
def test_stacking_keeps_each_agents_values(space, seed):
    space.seed(seed)
    observations, reader = [space.sample() for _ in range(3)], ObservationReader(space)
    for leaf, stacked in zip(reader.leaves, reader.stack([*map(reordered, observations)]), strict=True):
        np.testing.assert_array_equal(stacked, np.array([leaf.pick(one) for one in observations], leaf.dtype))


@pytest.mark.parametrize("space", OBSERVATION_SPACES.values(), ids=OBSERVATION_SPACES)
def test_trains_on(space):
    assert train_inline(lambda: Strict(space)).status == "finished"


def test_the_order_of_a_dictionarys_keys_changes_nothing():
    plain = train_inline(lambda: Strict(NESTED))
    assert train_inline(lambda: Strict(NESTED, distort=reordered)).weights_sha256 == plain.weights_sha256


def test_float64_values_in_a_float32_space_change_nothing():
    plain = train_inline(Strict)
    assert train_inline(lambda: Strict(distort=np.float64)).weights_sha256 == plain.weights_sha256


@pytest.mark.parametrize("mode", AutoresetMode)
def test_trains_on_a_vector_environments_nested_observations(mode):
    assert train_inline(vectorised(lambda: Strict(NESTED), mode)).status == "finished"


def test_pixels_reach_the_learner_as_bytes():
    dtypes = OnStep(lambda callback: callback.locals["batch"].observations[0].numpy().dtype.name)
    train_inline(lambda: Strict(Box(0, 255, (16, 16, 3), np.uint8)), callbacks=[dtypes])
    assert set(dtypes.seen) == {"uint8"}


def test_an_observation_of_the_wrong_shape_is_refused_by_name():
    with pytest.raises(EnvError, match=r"observation\['goal'\] has shape \(4,\), but its space has \(3,\)"):
        train_inline(lambda: Strict(NESTED, distort=lambda seen: {**seen, "goal": np.zeros(4)}))


def test_an_observation_that_would_broadcast_is_refused():
    with pytest.raises(EnvError, match=r"observation has shape \(1,\)"):
        train_inline(lambda: Strict(distort=lambda seen: seen[:1]))


def test_a_missing_key_is_refused_by_name():
    with pytest.raises(EnvError, match=r"observation\['goal'\] is missing"):
        train_inline(lambda: Strict(NESTED, distort=lambda seen: {"arm": seen["arm"]}))


def test_a_discrete_observation_outside_its_space_is_refused():
    with pytest.raises(EnvError, match="observation is 1, which is outside"):
        train_inline(lambda: Strict(Discrete(19, start=2), distort=lambda _: 1))


@pytest.mark.parametrize(
    "distort", [lambda seen: seen / 255, lambda seen: seen.astype(int) + 256], ids=["0..1", "256+"]
)
def test_values_that_a_space_of_bytes_cannot_hold_are_refused(distort):
    with pytest.raises(EnvError, match="observation"):
        train_inline(lambda: Strict(Box(0, 255, (16, 16), np.uint8), distort=distort))


def test_the_environment_at_fault_is_named():
    def make(env_index):
        return Strict(distort=lambda seen: seen[:1] if env_index == 3 else seen)

    with pytest.raises(EnvError, match="Environment 3 "):
        train_inline(make)
