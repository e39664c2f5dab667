"""Which observations are images, and which way round they are."""

import math
from dataclasses import dataclass

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box

from pipeline.envs.spaces import Leaf, leaves_of

_SMALLEST_GRID = 5
_SMALLEST_PICTURE = 16


@dataclass(frozen=True)
class Image:
    height: int
    width: int
    channels: int  # stacked frames included
    height_axis: int  # the width's is the next; all others hold channels
    pixels: bool  # bytes of a picture, as opposed to a grid of codes or measurements


def as_image(leaf: Leaf) -> Image | None:
    """HW, HWC or CHW, and stacks of the last two."""
    shape = leaf.shape
    if not isinstance(leaf.space, Box) or not 2 <= len(shape) <= 4:
        return None
    axis = len(shape) - 2 if len(shape) == 2 or _channels_first(*shape[-3:]) else len(shape) - 3
    height, width = shape[axis : axis + 2]
    side, in_bytes = min(height, width), leaf.dtype == np.uint8
    # A small matrix of numbers is more often a stack of vectors than a picture.
    if side < (_SMALLEST_PICTURE if len(shape) == 2 and not in_bytes else _SMALLEST_GRID):
        return None
    channels = math.prod(shape) // (height * width)
    return Image(height, width, channels, axis, pixels=in_bytes and side >= _SMALLEST_PICTURE)


def brightest(leaf: Leaf) -> int:
    """What a picture's bytes are divided by."""
    return max(1, int(min(255, getattr(leaf.space, "high", np.ones(1)).max())))


def has_pictures(observation_space: Space) -> bool:
    """Whether a step is large enough that convolutions, and not the environment, set the pace."""
    images = filter(None, map(as_image, leaves_of(observation_space, "observation")))
    return any(min(image.height, image.width) >= _SMALLEST_PICTURE for image in images)


def _channels_first(first: int, middle: int, last: int) -> bool:
    if (first == middle) != (middle == last):  # the square is the picture
        return middle == last
    return first < last
