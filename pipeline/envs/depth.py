"""Turning a simulator's depth image into the labels that the depth heads learn."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import gymnasium as gym
import numpy as np

from pipeline.config.arguments import number, whole_number
from pipeline.errors import ConfigError

_MOST_EDGES = 255  # so that a label fits a byte


class DepthLabels(gym.ObservationWrapper):
    """Replaces the depth image in a Dict observation by a coarse grid of bin numbers, under `key`.

    The image is `observation[source]`, or one `channel` of it, in which case the other channels stay where they were.
    `rows` and `columns` are each [start, stop, step]. A pixel's label is how many of the `edges` are at or below
    (depth / scale) ** power, so n edges make n + 1 bins.
    """

    def __init__(
        self,
        env: gym.Env,
        edges: Sequence[float],
        rows: Sequence[int],
        columns: Sequence[int],
        source: str = "depth",
        channel: int | None = None,
        scale: float = 1.0,
        power: float = 1.0,
        key: str = "depth",
    ) -> None:
        super().__init__(env)
        self._source = source
        self._key = key
        self._edges = rising_edges("DepthLabels: edges", edges)
        self._scale = number("DepthLabels: scale", scale, above=0)
        self._power = number("DepthLabels: power", power, above=0)
        self._channel = None if channel is None else whole_number("DepthLabels: channel", channel, least=0)
        spaces = _spaces_with(source, env.observation_space)
        image = _depth_image(source, spaces.pop(source), self._channel)
        self._grid = _span("rows", rows, image.shape[0]), _span("columns", columns, image.shape[1])
        if self._channel is not None and image.shape[2] > 1:
            low = np.delete(image.low, self._channel, axis=2)
            high = np.delete(image.high, self._channel, axis=2)
            spaces[source] = gym.spaces.Box(low, high, dtype=low.dtype.type)
        if key in spaces:
            raise ConfigError(f"DepthLabels: the observation keeps something else under {key}. Choose another key.")
        self._keeps_source = source in spaces
        spaces[key] = gym.spaces.Box(0, len(self._edges), image.low[self._grid].shape[:2], np.uint8)
        self.observation_space = gym.spaces.Dict(spaces)

    def observation(self, observation: dict[str, Any]) -> dict[str, Any]:
        others = dict(observation)
        image = np.asarray(others.pop(self._source))
        if self._keeps_source and self._channel is not None:
            others[self._source] = np.delete(image, self._channel, axis=2)
        depths = image[self._grid] if image.ndim == 2 else image[self._grid][:, :, self._channel or 0]
        labels = np.searchsorted(self._edges, (depths / self._scale) ** self._power, side="right")
        return others | {self._key: labels.astype(np.uint8)}


def rising_edges(name: str, edges: Any) -> np.ndarray:
    """Return the edges of depth bins as an array, or raise `ConfigError` for the setting `name`."""
    values = [number(name, edge) for edge in edges] if isinstance(edges, list | tuple | np.ndarray) else []
    if not 0 < len(values) <= _MOST_EDGES or any(low >= high for low, high in pairwise(values)):
        raise ConfigError(
            f"{name}={edges} is not allowed. List from 1 to {_MOST_EDGES} rising numbers, one between each two bins."
        )
    return np.array(values)


def _spaces_with(source: str, space: gym.Space) -> dict[str, gym.Space]:
    """Return the parts of a Dict space, which must have the key `source`."""
    if not isinstance(space, gym.spaces.Dict):
        raise ConfigError(f"DepthLabels needs a Dict observation, and got {space}. Put the image under a key first.")
    if source not in space.spaces:
        raise ConfigError(f"DepthLabels: source={source} is not in the observation. Use one of: {', '.join(space)}.")
    return dict(space.spaces)


def _depth_image(source: str, space: gym.Space, channel: int | None) -> gym.spaces.Box:
    """Return the depth image's space, after checking its shape and that `channel` fits it."""
    if not isinstance(space, gym.spaces.Box) or len(space.shape) not in (2, 3):
        raise ConfigError(f"DepthLabels: source={source} is {space}. Name a Box that is HW or HWC.")
    channels = space.shape[2] if len(space.shape) == 3 else 0
    fits = channels <= 1 if channel is None else channel < channels
    if not fits:
        cure = f"Name the depth's channel, from 0 to {channels - 1}." if channels else "Leave it out."
        raise ConfigError(f"DepthLabels: channel={channel} does not fit {source}, of shape {space.shape}. {cure}")
    return space


def _span(name: str, span: Any, size: int) -> slice:
    """Return [start, stop, step] as a slice, which must lie within `size` pixels."""
    name = f"DepthLabels: {name}"
    values = [whole_number(name, each, least=0) for each in span] if isinstance(span, list | tuple) else []
    if len(values) != 3 or not values[0] < values[1] <= size or not values[2]:
        raise ConfigError(f"{name}={span} is not allowed. Give [start, stop, step], within the image's {size}.")
    start, stop, step = values
    return slice(start, stop, step)
