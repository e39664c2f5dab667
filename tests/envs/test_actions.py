import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space, iterate
from hypothesis import given

import pipeline
from pipeline.envs.actions import ActionCodec
from tests.support.running import train_inline
from tests.support.spaces import seeds, spaces
from tests.support.toys import UNIT, Strict, vectorised

NESTED = Dict({"move": UNIT, "tools": Tuple([Discrete(3, start=5), Dict({"keys": MultiBinary(2), "aim": UNIT})])})
ACTION_SPACES = {
    "Discrete from -1": Discrete(3, start=-1),
    "MultiDiscrete with starts": MultiDiscrete([2, 5, 3], start=[-2, 0, 7]),
    "MultiDiscrete matrix": MultiDiscrete([[2, 3], [4, 1]], np.int32),
    "MultiBinary": MultiBinary([2, 3]),
    "integer Box": Box(-3, 4, (2,), np.int32),
    "half-bounded Box": Box(np.float32([2, -np.inf, -np.inf]), np.float32([np.inf, -3, np.inf])),
    "scalar Box": Box(0.1, 0.3, (), np.float64),
    "nested": NESTED,
}


def flat_actions(codec, seed):
    """Continuous elements from well inside the bounds to far outside them."""
    rng = np.random.default_rng(seed)
    choices = rng.integers(codec.choice_counts or 1, size=(4, len(codec.choice_counts)))
    numbers = rng.normal(size=(4, codec.continuous_size)) * [[0.1], [1], [10], [1e6]]
    return np.hstack([choices, numbers]).astype(np.float32)


@given(spaces, seeds)
def test_every_decoded_action_is_in_the_space(space, seed):
    codec = ActionCodec(space)
    assert all(action in space for action in codec.each(flat_actions(codec, seed)))


@given(spaces, seeds)
def test_a_vector_environment_gets_the_same_actions_as_single_ones(space, seed):
    codec = ActionCodec(space)
    flat = flat_actions(codec, seed)
    batched = codec.batched(flat)
    for leaf in codec.leaves:
        np.testing.assert_array_equal(leaf.pick(batched), [leaf.pick(action) for action in codec.each(flat)])


def test_batched_actions_are_in_the_batched_space():
    codec, batched_space = ActionCodec(NESTED), batch_space(NESTED, 4)
    assert all(action in NESTED for action in iterate(batched_space, codec.batched(flat_actions(codec, 0))))


def test_minus_one_and_one_are_the_bounds_of_a_box():
    flat = np.float32([[-1], [0], [1]])
    assert ActionCodec(Box(10, 30, (1,))).batched(flat).tolist() == [[10], [20], [30]]


def test_a_half_bounded_box_is_entered_at_its_bound():
    flat = np.float32([[-1], [0], [2]])
    assert ActionCodec(Box(100, np.inf, (1,))).batched(flat).tolist() == [[100], [100], [102]]


def test_an_integer_box_rounds_to_the_nearest():
    flat = np.float32([[-0.4], [0.1], [0.4]])
    assert ActionCodec(Box(-2, 2, (1,), np.int64)).batched(flat).tolist() == [[-1], [0], [1]]


@pytest.mark.parametrize("space", ACTION_SPACES.values(), ids=ACTION_SPACES)
def test_every_action_of_a_run_and_of_its_saved_policy_is_in_the_space(space):
    result = train_inline(lambda: Strict(action_space=space))  # it raises at any other
    policy = pipeline.load_policy(result.run_dir)
    assert all(policy.act(np.zeros(2), sample=sample).action in space for sample in [False, *[True] * 20])


def test_nested_actions_reach_a_vector_environment():
    make = vectorised(lambda: Strict(action_space=NESTED), AutoresetMode.NEXT_STEP)
    assert train_inline(make).status == "finished"


def test_a_run_tries_every_value_of_a_discrete_space_with_a_start():
    tried = set()

    class Noting(Strict):
        def step(self, action):
            tried.add(action)
            return super().step(action)

    train_inline(lambda: Noting(action_space=Discrete(3, start=-1)))
    assert tried == {-1, 0, 1}
