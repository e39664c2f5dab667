import json

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Graph, Sequence, Text, Tuple
from hypothesis import given

from pipeline import EnvError
from pipeline.envs.space_json import space_from_json, space_to_json
from pipeline.envs.spaces import leaves_of, nest, same_layout
from tests.support.running import train_inline
from tests.support.spaces import reordered, seeds, spaces
from tests.support.toys import UNIT, Strict


def through_json(space):
    return space_from_json(json.loads(json.dumps(space_to_json(space))))


@given(spaces, seeds)
def test_flattening_round_trips_whatever_the_order_of_the_keys(space, seed):
    space.seed(seed)
    value = space.sample()
    flat = [leaf.pick(reordered(value)) for leaf in leaves_of(space, "observation")]
    np.testing.assert_equal(nest(space, flat), value)


@given(spaces)
def test_a_space_survives_json(space):
    assert through_json(space) == space


@given(spaces)
def test_json_keeps_the_order_of_the_leaves(space):
    assert same_layout(through_json(space), space)


def test_a_box_with_other_bounds_has_the_same_layout():
    assert same_layout(Box(0, 1, (2,)), Box(-5, 5, (2,)))


@pytest.mark.parametrize("other", [Discrete(4), Discrete(3, start=1), Tuple([Discrete(3)]), Box(0, 2, ())], ids=str)
def test_other_choices_or_nesting_are_another_layout(other):
    assert not same_layout(Discrete(3), other)


@pytest.mark.parametrize("role", ["observation", "action"])
@pytest.mark.parametrize("space", [Text(5), Sequence(UNIT), Graph(UNIT, None)], ids=lambda space: type(space).__name__)
def test_an_unsupported_space_is_refused_by_name(space, role):
    nested = {f"{role}_space": Dict({"fine": UNIT, "odd": space})}
    with pytest.raises(EnvError, match=rf"{role}\['odd'\] is a {type(space).__name__}"):
        train_inline(lambda: Strict(**nested))


def test_a_space_with_no_parts_is_refused():
    with pytest.raises(EnvError, match="empty"):
        train_inline(lambda: Strict(Dict({})))
