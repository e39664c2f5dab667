"""Telling which observations are images, and in which order their axes are."""

import math
from dataclasses import dataclass, replace

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box

from pipeline.envs.spaces import Leaf, leaves_of

_SMALLEST_SIDE = 5
_SMALLEST_LARGE_SIDE = 16
_LARGEST_CODE = 255
_BRIGHTNESS_BOUNDS = [(0, 1), (-1, 1), (0, 255)]


@dataclass(frozen=True)
class Image:
    """The layout of an observation that has a height and a width, and so gets convolutions."""

    height: int
    width: int
    channels: int  # stacked frames included
    height_axis: int  # the width's axis is the next one, and all other axes hold channels
    pixels: bool  # it is large and uint8, so it holds brightness, and not codes or measurements
    mixed_units: bool = False  # each of its places may have units of its own


def as_image(leaf: Leaf, rule: str) -> Image | None:
    """Return the layout of a leaf that counts as an image under `rule`, the value of `model.images`, or None."""
    image = None if rule == "none" else _by_shape(leaf)
    if image is None or rule == "by_shape" or _has_one_unit(leaf):
        return image
    # A matrix of measurements is a table, such as days by features.
    return None if len(leaf.shape) == 2 else replace(image, mixed_units=True)


def describe_images(observation_space: Space, rule: str) -> str | None:
    """Return a line that says how each leaf with an image's shape is taken, or None if there is no such leaf."""
    parts = [
        f"{leaf.name} {list(leaf.shape)} is taken as {'an image' if as_image(leaf, rule) else 'a vector'}"
        for leaf in leaves_of(observation_space, "observation")
        if _by_shape(leaf)
    ]
    return f"{'; '.join(parts)} (model.images={rule}; it may be auto, by_shape or none)" if parts else None


def rules_differ(observation_space: Space) -> bool:
    """Return whether `model.images=auto` and `by_shape` give different networks."""
    leaves = leaves_of(observation_space, "observation")
    return any(as_image(leaf, "auto") != as_image(leaf, "by_shape") for leaf in leaves)


def _has_one_unit(leaf: Leaf) -> bool:
    """Return whether the dtype or the bounds of a Box are those of brightness, flags or small codes."""
    assert isinstance(leaf.space, Box)
    low = leaf.space.low
    high = leaf.space.high
    if leaf.dtype.itemsize == 1:
        return True
    if leaf.dtype.kind != "f":
        return bool(low.min() >= -_LARGEST_CODE and high.max() <= _LARGEST_CODE)
    return any((low == lowest).all() and (high == highest).all() for lowest, highest in _BRIGHTNESS_BOUNDS)


def _by_shape(leaf: Leaf) -> Image | None:
    """Return the layout of a leaf that is HW, HWC, CHW or a stack of the last two. Return None for any other."""
    shape = leaf.shape
    if not isinstance(leaf.space, Box) or not 2 <= len(shape) <= 4:
        return None
    axis = len(shape) - 2 if len(shape) == 2 or _channels_first(*shape[-3:]) else len(shape) - 3
    height, width = shape[axis : axis + 2]
    side = min(height, width)
    in_bytes = leaf.dtype == np.uint8
    # A small matrix of numbers is more often a stack of vectors than an image.
    smallest = _SMALLEST_LARGE_SIDE if len(shape) == 2 and not in_bytes else _SMALLEST_SIDE
    if side < smallest:
        return None
    channels = math.prod(shape) // (height * width)
    return Image(height, width, channels, axis, pixels=in_bytes and side >= _SMALLEST_LARGE_SIDE)


def brightest(leaf: Leaf) -> int:
    """Return the largest value of an image's pixels, by which they are divided."""
    return max(1, int(min(255, getattr(leaf.space, "high", np.ones(1)).max())))


def has_large_images(observation_space: Space, rule: str) -> bool:
    """Return whether an observation holds an image so large that the convolutions limit the speed of training."""
    images = (as_image(leaf, rule) for leaf in leaves_of(observation_space, "observation"))
    return any(image and min(image.height, image.width) >= _SMALLEST_LARGE_SIDE for image in images)


def _channels_first(first: int, middle: int, last: int) -> bool:
    """Guess from the sizes of the last three axes whether they are CHW, as opposed to HWC."""
    if (first == middle) != (middle == last):  # two equal neighbours are the height and the width
        return middle == last
    return first < last
