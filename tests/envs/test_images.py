import numpy as np
import pytest
from gymnasium.spaces import Box, Dict
from torch import nn

import pipeline
from tests.support.running import train_inline
from tests.support.toys import UNIT, Strict


def convolutions_trained_on(space):
    result = train_inline(lambda: Strict(space), "total_steps=1")
    return [module for module in pipeline.load_policy(result.run_dir).model.modules() if isinstance(module, nn.Conv2d)]


@pytest.mark.parametrize(
    ("shape", "channels"),
    [
        ((84, 84, 3), 3),
        ((4, 84, 84), 4),
        ((84, 84), 1),
        ((64, 64, 1), 1),
        ((210, 160, 3), 3),
        ((3, 60, 80), 3),
        ((36, 36, 3), 3),
        ((32, 32, 3), 3),
        ((7, 7, 3), 3),
        ((4, 42, 42, 3), 12),
    ],
    ids=str,
)
def test_an_image_is_convolved_over_its_height_and_width(shape, channels):
    assert convolutions_trained_on(Box(0, 255, shape, np.uint8))[0].in_channels == channels


def test_an_image_of_floats_is_convolved():
    assert convolutions_trained_on(Box(0, 1, (3, 48, 48)))[0].in_channels == 3


def test_an_image_beside_a_vector_is_convolved():
    assert convolutions_trained_on(Dict({"camera": Box(0, 255, (40, 40, 3), np.uint8), "speed": UNIT}))


def test_a_stack_of_vectors_is_not_an_image():
    assert not convolutions_trained_on(Box(-1, 1, (4, 17)))
