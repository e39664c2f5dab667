"""Telling a stack of frames from a picture with several channels, which may have the same shape."""

from contextlib import suppress
from typing import Any

import numpy as np
from gymnasium import Space

from pipeline.envs.images import as_image
from pipeline.envs.spaces import leaves_of

_COLOURS = 3


def find_stack_axes(space: Space, first_observation: Any) -> tuple[tuple[int, int], ...]:
    """Return the place of each leaf that is a stack of frames, with the stack's axis.

    The observation is from a reset, after which a stack's older frames are blank or copies of the newest. It may be
    that of a vector environment.
    """
    found = []
    for place, leaf in enumerate(leaves_of(space, "observation")):
        image = as_image(leaf, "by_shape")
        if not image or not image.pixels or image.channels == 1:
            continue
        axis = 0 if image.height_axis else len(leaf.shape) - 1
        if axis and leaf.shape[axis] == _COLOURS:
            continue
        with suppress(LookupError, TypeError, ValueError):  # an actor will say what is wrong with such an observation
            *older, newest = np.moveaxis(np.reshape(leaf.pick(first_observation), (-1, *leaf.shape))[0], axis, 0)
            if older and all(not frame.any() or np.array_equal(frame, newest) for frame in older):
                found.append((place, axis))
    return tuple(found)
