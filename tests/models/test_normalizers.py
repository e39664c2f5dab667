import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete
from hypothesis import given
from hypothesis import strategies as st

from pipeline.envs.spaces import leaves_of
from pipeline.models.normalizers import RunningMoments, leaf_normalizer


def normalizer_of(space, standardize=True):
    return leaf_normalizer(leaves_of(space, "observation")[0], standardize)


def everything(values):
    return values, torch.ones(len(values), dtype=torch.bool)


@given(
    st.lists(st.integers(1, 20), min_size=1, max_size=6),
    st.sampled_from([(), (1,), (3,), (2, 3)]),
    st.sampled_from([0.0, 1e3, -1e5]),
    st.integers(0, 1000),
)
def test_moments_equal_numpys_over_the_valid_rows(sizes, shape, centre, seed):
    random, moments = np.random.default_rng(seed), RunningMoments(shape)
    values = random.normal(centre, 2, (sum(sizes), *shape)).astype(np.float32)
    valid = random.random(len(values)) < 0.7
    valid[-1] = True
    values[~valid] += 500
    for chunk in zip(torch.tensor(values).split(sizes), torch.tensor(valid).split(sizes), strict=True):
        moments.update(*chunk)
    seen = values[valid].astype(np.float64)
    np.testing.assert_allclose(moments.mean, seen.mean(0), rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(moments.variance, seen.var(0), rtol=1e-4, atol=1e-4)


def test_moments_that_have_seen_no_valid_row_are_the_identity():
    moments = RunningMoments(())
    moments.update(torch.tensor([7.0]), torch.tensor([False]))
    assert moments(torch.tensor(3.0)) == 3


def test_undo_inverts_normalising():
    moments = RunningMoments(())
    moments.update(*everything(torch.tensor([8.0, 12.0])))
    assert (moments(torch.tensor(14.0)), moments.undo(torch.tensor(2.0))) == (2, 14)


def test_a_diverged_value_leaves_the_moments_as_they_were():
    moments = RunningMoments(())
    moments.update(*everything(torch.tensor([8.0, 12.0])))
    moments.update(*everything(torch.tensor([torch.inf])))
    assert (moments.shift, moments.scale) == (10, 2)


def test_standardised_observations_are_clipped_at_ten_deviations():
    assert normalizer_of(Box(-np.inf, np.inf, (2,)))(torch.tensor([[1e6, -1e6]])).tolist() == [[10, -10]]


@pytest.mark.parametrize(("shape", "axes"), [((8, 9, 2), (0, 1, 2)), ((2, 8, 9), (0, 2, 3))])
def test_a_grid_of_floats_is_standardised_by_channel(shape, axes):
    values = np.random.default_rng(0).normal(5, 3, (4, *shape)).astype(np.float32)
    normalizer = normalizer_of(Box(-np.inf, np.inf, shape))
    normalizer.moments.update(*everything(torch.tensor(values)))
    expected = (values - values.mean(axes, keepdims=True)) / values.std(axes, keepdims=True)
    np.testing.assert_allclose(normalizer(torch.tensor(values)), expected, atol=1e-4)


def test_pixels_are_scaled_to_one():
    pixels = torch.full((1, 16, 16), 255, dtype=torch.uint8)
    torch.testing.assert_close(normalizer_of(Box(0, 255, (16, 16), np.uint8))(pixels), torch.ones(1, 16, 16))


@pytest.mark.parametrize(
    ("space", "value", "expected"),
    [
        (Discrete(3, start=2), 4, [0, 0, 1]),
        (Discrete(3, start=-1), -1, [1, 0, 0]),
        (MultiDiscrete([2, 3], start=[5, -1]), [6, 0], [0, 1, 0, 1, 0]),
        (MultiBinary(2), [1, 0], [1, 0]),
    ],
    ids=str,
)
def test_choices_become_flags(space, value, expected):
    assert normalizer_of(space)(torch.tensor([value])).tolist() == [expected]


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.uint8, np.int8, np.bool_])
def test_a_box_of_any_dtype_becomes_a_new_float32_tensor(dtype, standardize):
    values = torch.tensor(np.array([[0, 1]], dtype))
    normalized = normalizer_of(Box(0, 1, (2,), dtype), standardize)(values)
    torch.testing.assert_close(normalized, torch.tensor([[0.0, 1.0]]))
    assert normalized.data_ptr() != values.data_ptr()


def test_each_pixel_is_standardised_by_itself_from_the_valid_first_rows():
    (leaf,) = leaves_of(Box(0, 255, (2, 16, 16), np.uint8), "observation")
    normalizer, random = leaf_normalizer(leaf, True, keep_bytes=True, by_pixel=True), np.random.default_rng(0)
    pixels, valid = random.integers(256, size=(3, 40, 2, 16, 16), dtype=np.uint8), random.random((3, 40)) < 0.8
    pixels[..., 0, :] = 87  # a background
    normalizer.update(torch.from_numpy(pixels), torch.from_numpy(valid), None)
    seen, shown = pixels[0, valid[0]], pixels[1].copy()
    shown[0, 0, 0, 0] = 200  # a ball, where there has been none
    expected = ((shown - seen.mean(0)) / np.maximum(seen.std(0), 1e-4)).clip(-10, 10)
    np.testing.assert_allclose(normalizer(torch.from_numpy(shown)), expected, atol=1e-4)
