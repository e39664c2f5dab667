import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from torch import nn

from pipeline import ConfigError
from tests.models.builders import PICTURE, VECTOR, Dense, build_model, random_observations

CHANNELS = {
    (84, 84): 1,
    (84, 84, 1): 1,
    (1, 84, 84): 1,
    (4, 84, 84): 4,
    (64, 64, 3): 3,
    (210, 160, 3): 3,
    (3, 120, 160): 3,
    (480, 640, 3): 3,
    (36, 36, 3): 3,
    (35, 35, 3): 3,
    (7, 7, 3): 3,
    (10, 10, 4): 4,
    (8, 8, 111): 111,
    (4, 96, 96, 3): 12,
    (4, 3, 64, 64): 12,
}


def pixels(*shape):
    return Box(0, 255, shape, np.uint8)


def convolutions_of(model):
    return [module for module in model.modules() if isinstance(module, nn.Conv2d)]


def value_of(model, observations):
    return model(observations, torch.zeros(len(observations[0]), 0)).value


@pytest.mark.parametrize("shape", CHANNELS, ids=str)
def test_an_image_is_convolved_over_its_height_and_width(shape):
    model = build_model(pixels(*shape))
    assert convolutions_of(model)[0].in_channels == CHANNELS[shape]
    assert len(value_of(model, random_observations(pixels(*shape), 2)).unique()) == 2


@pytest.mark.parametrize(
    ("shape", "to_hwc"),
    [
        ((6, 40, 48), lambda images: images.permute(0, 2, 3, 1)),
        ((2, 40, 48, 3), lambda images: torch.cat(images.unbind(1), -1)),
        ((2, 3, 40, 48), lambda images: images.flatten(1, 2).permute(0, 2, 3, 1)),
    ],
    ids=["CHW", "stacked HWC", "stacked CHW"],
)
def test_the_same_picture_in_another_layout_gives_the_same_value(shape, to_hwc):
    (images,) = random_observations(pixels(*shape), 2)
    expected = value_of(build_model(pixels(40, 48, 6)), [to_hwc(images)])
    torch.testing.assert_close(value_of(build_model(pixels(*shape)), [images]), expected)


@pytest.mark.parametrize("space", [Box(-1, 1, ()), Box(-1, 1, (4, 8)), pixels(128), pixels(3, 3, 2)], ids=str)
def test_what_is_no_image_goes_through_the_mlp(space):
    model = build_model(space)
    assert not convolutions_of(model)
    assert value_of(model, random_observations(space, 2)).shape == (2,)


def test_the_mlp_has_the_widths_asked_for():
    layers = build_model(hidden=[7, 5]).towers.modules()
    assert [layer.out_features for layer in layers if isinstance(layer, nn.Linear)] == [7, 5]


def test_every_leaf_reaches_the_value():
    space = Dict(left=PICTURE, middle=Tuple([VECTOR, Discrete(1000)]), right=PICTURE)
    model, leaves = build_model(space), random_observations(space, 2)
    for varied in range(len(leaves)):
        first, second = value_of(model, [leaf if i == varied else leaf[[0, 0]] for i, leaf in enumerate(leaves)])
        assert abs(first - second) > 1e-5


def test_a_users_encoder_gets_normalised_tensors_nested_like_the_space():
    class Keeper(Dense):
        def forward(self, observations):
            seen.append(observations)
            return super().forward(observations["rest"][0])

    seen, space = [], Dict(picture=PICTURE, rest=Tuple([VECTOR, Discrete(2)]))
    model = build_model(space, encoder=lambda given: Keeper(given["rest"][0]))
    picture, vector, choice = leaves = random_observations(space, 4)
    value_of(model, leaves)
    torch.testing.assert_close(seen[-1], {"picture": picture / 255, "rest": (vector, torch.eye(2)[choice])})


@pytest.mark.parametrize(
    ("encoder", "message"),
    [(lambda _: nn.Flatten(0), r"\[B, F\]"), (lambda _: nn.GRU(3, 4), "a tuple"), (lambda _: 7, "nn.Module")],
)
def test_an_unfit_encoder_is_refused_by_name(encoder, message):
    with pytest.raises(ConfigError, match=f"model.encoder.*{message}"):
        build_model(encoder=encoder)
