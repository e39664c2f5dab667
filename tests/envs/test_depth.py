import gymnasium as gym
import numpy as np
import pytest

from pipeline import ConfigError
from pipeline.envs.depth import DepthLabels

# As in docs/navigation.md.
DEEPMIND_LAB = {
    "source": "RGBD_INTERLEAVED",
    "channel": 3,
    "rows": [16, 68, 13],
    "columns": [2, 82, 5],
    "scale": 255,
    "power": 10,
    "edges": [0.05, 0.175, 0.3, 0.425, 0.55, 0.675, 0.8],
}


class Still(gym.Env):
    """Always shows the same images."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, **images):
        self.images = {key: np.asarray(image, np.uint8) for key, image in images.items()}
        boxes = {key: gym.spaces.Box(0, 255, image.shape, np.uint8) for key, image in self.images.items()}
        self.observation_space = gym.spaces.Dict(boxes)

    def reset(self, *, seed=None, options=None):
        return self.images, {}


def seen(env):
    observation, _ = env.reset()
    assert observation in env.observation_space
    return observation


@pytest.mark.parametrize("shape", [(1, 5), (1, 5, 1)])
def test_a_depth_on_an_edge_belongs_to_the_bin_above(shape):
    env = DepthLabels(Still(depth=np.reshape([0, 9, 10, 20, 255], shape)), [10, 20], [0, 1, 1], [0, 5, 1])
    assert seen(env)["depth"].tolist() == [[0, 0, 1, 2, 2]]


def test_each_label_comes_from_its_own_pixel():
    env = DepthLabels(Still(z=np.arange(24).reshape(4, 6)), list(range(1, 24)), [1, 4, 2], [0, 6, 3], source="z")
    assert {key: value.tolist() for key, value in seen(env).items()} == {"depth": [[6, 9], [18, 21]]}


def test_deepmind_labs_recipe_takes_the_depth_out_of_the_picture():
    image = np.full((84, 84, 4), 7)
    image[16, 2, 3], image[29, 7, 3], image[55, 77, 3] = 189, 230, 255  # to the tenth: 0.05004, 0.356 and 1
    observation = seen(DepthLabels(Still(RGBD_INTERLEAVED=image), **DEEPMIND_LAB))
    expected = np.zeros((4, 16))
    expected[0, 0], expected[1, 1], expected[3, 15] = 1, 3, 7
    assert np.array_equal(observation["depth"], expected)
    assert np.array_equal(observation["RGBD_INTERLEAVED"], np.full((84, 84, 3), 7))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"edges": [2, 1]}, "rising numbers"),
        ({"edges": []}, "rising numbers"),
        ({"rows": [16, 85, 13]}, "within the image's 84"),
        ({"columns": [2, 82]}, "start, stop, step"),
        ({"source": "RGBD"}, "one of: RGBD_INTERLEAVED"),
        ({"channel": None}, "from 0 to 3"),
        ({"channel": 4}, "from 0 to 3"),
        ({"key": "RGBD_INTERLEAVED"}, "another key"),
        ({"scale": 0}, "above 0"),
    ],
)
def test_a_recipe_that_does_not_fit_is_refused(change, message):
    with pytest.raises(ConfigError, match=message):
        DepthLabels(Still(RGBD_INTERLEAVED=np.zeros((84, 84, 4))), **DEEPMIND_LAB | change)


def test_an_observation_without_keys_is_refused():
    with pytest.raises(ConfigError, match="needs a Dict"):
        DepthLabels(gym.make("CartPole-v1"), **DEEPMIND_LAB)
