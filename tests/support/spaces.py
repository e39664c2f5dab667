"""Hypothesis strategies for the spaces that are supported."""

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from hypothesis import strategies as st

_shapes = st.lists(st.integers(1, 3), max_size=3).map(tuple)


@st.composite
def _arrays(draw, elements, shape):
    size = int(np.prod(shape))
    return np.array(draw(st.lists(elements, min_size=size, max_size=size))).reshape(shape)


@st.composite
def _float_boxes(draw):
    shape, dtype = draw(_shapes), draw(st.sampled_from([np.float32, np.float64]))
    low = draw(_arrays(st.floats(-1000, 1000), shape))
    high = low + draw(_arrays(st.floats(0, 1000) | st.just(np.inf), shape))
    low = np.where(draw(_arrays(st.booleans(), shape)), low, -np.inf)
    return Box(np.array(low, dtype), np.array(high, dtype), dtype=dtype)


@st.composite
def _integer_boxes(draw):
    dtype = draw(st.sampled_from([np.uint8, np.int8, np.int32, np.int64]))
    low = draw(st.integers(0 if dtype is np.uint8 else -50, 50))
    return Box(low, low + draw(st.integers(0, 50)), draw(_shapes), dtype)


@st.composite
def _multi_discretes(draw):
    shape = draw(_shapes.filter(len))
    counts, starts = draw(_arrays(st.integers(1, 5), shape)), draw(_arrays(st.integers(-5, 5), shape))
    return MultiDiscrete(counts, draw(st.sampled_from([np.int32, np.int64])), start=starts)


_leaves = st.one_of(
    _float_boxes(),
    _integer_boxes(),
    _multi_discretes(),
    st.builds(Discrete, st.integers(1, 20), start=st.integers(-5, 5)),
    st.builds(MultiBinary, st.integers(1, 4) | st.just([2, 3])),
)


def _containers(parts):
    pairs = st.lists(st.tuples(st.sampled_from("zyxabc"), parts), min_size=1, max_size=3, unique_by=lambda p: p[0])
    return st.builds(Dict, pairs) | st.builds(Tuple, st.lists(parts, min_size=1, max_size=3))


spaces = st.recursive(_leaves, _containers, max_leaves=5)
seeds = st.integers(0, 2**16)


def reordered(value):
    """The same value, with the keys of every dictionary the other way round."""
    if isinstance(value, dict):
        return {key: reordered(value[key]) for key in reversed(value)}
    return tuple(map(reordered, value)) if isinstance(value, tuple) else value
