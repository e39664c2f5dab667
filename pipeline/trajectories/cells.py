"""Observations, actions and infos as the cells of a table."""

import hashlib
import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Discrete

from pipeline.envs.game import names_of
from pipeline.envs.masks import find_mask_source, mask_fetcher
from pipeline.envs.probe import spaces_by_agent
from pipeline.envs.spaces import leaves_of, nest
from pipeline.errors import ConfigError


def _digest(arrays: list[np.ndarray]) -> str:
    return hashlib.blake2b(b"".join(array.tobytes() for array in arrays), digest_size=8).hexdigest()


class Cells:
    """Converts one environment's observations and actions to the text of a table's cells, and actions back."""

    def __init__(self, observation_space: Space, action_space: Space) -> None:
        self._action_space = action_space
        self._observations = leaves_of(observation_space, "observation")
        self._actions = leaves_of(action_space, "action")

    def digest(self, observation: Any) -> str:
        """Return a short hash of an observation. What cannot be read, as after a termination, is left out."""
        try:
            arrays = [np.asarray(leaf.pick(observation)) for leaf in self._observations]
        except (ValueError, TypeError, KeyError, IndexError):
            arrays = []
        return _digest([array for array in arrays if array.dtype != object])  # an object's bytes are its address

    def write_action(self, action: Any) -> str:
        """Return an action as JSON, which keeps floats exact. A nested action becomes the list of its leaves."""
        values = [np.asarray(leaf.pick(action)).tolist() for leaf in self._actions]
        return json.dumps(values if self._actions[0].path else values[0])

    def read_action(self, cell: str) -> Any:
        """Return the action that `write_action` wrote."""
        values = json.loads(cell) if self._actions[0].path else [json.loads(cell)]
        leaves = [
            int(value) if isinstance(leaf.space, Discrete) else np.array(value, leaf.space.dtype)
            for leaf, value in zip(self._actions, values, strict=True)
        ]
        return nest(self._action_space, leaves)


class GameCells(Cells):
    """The cells of a game: an observation is a turn, and an action has one entry per acting agent."""

    def __init__(self, game: Any) -> None:
        self.of_agent = {name: Cells(*spaces) for name, spaces in spaces_by_agent(game).items()}
        self._names = {str(name): name for name in names_of(game)}

    def digest(self, observation: Any) -> str:
        """Return a short hash of who acts on what, who has ended, and each agent's reward."""
        turn = observation
        acting = {str(name): self.of_agent[name].digest(each) for name, each in turn["acting"].items()}
        ended = {str(name): name in turn["truncated"] for name in turn["ended"]}
        rewards = {str(name): reward for name, reward in turn["rewards"].items()}
        return _digest([np.array(json.dumps([acting, ended, rewards], sort_keys=True))])

    def write_action(self, action: Any) -> str:
        unknown = [name for name in action if name not in self.of_agent]
        if unknown:
            raise ConfigError(f"{unknown[0]} is not an agent of this game. Use {', '.join(self._names)}.")
        return json.dumps(
            {str(name): json.loads(self.of_agent[name].write_action(each)) for name, each in action.items()}
        )

    def read_action(self, cell: str) -> Any:
        by_name = {self._names[name]: each for name, each in dict(json.loads(cell)).items()}
        return {name: self.of_agent[name].read_action(json.dumps(each)) for name, each in by_name.items()}


def cells_of(env: Any) -> Cells:
    return GameCells(env) if names_of(env) else Cells(env.observation_space, env.action_space)


def mask_reader_of(env: Any, info: dict[str, Any]) -> Callable[[Any, dict[str, Any]], Any]:
    """Return the `mask_fetcher` of `env`, given a reset's info. A game's gives None, as its masks are in its turns."""
    return mask_fetcher(None if names_of(env) else find_mask_source(env, env.observation_space, info), env)


def write_info(info: Mapping[Any, Any] | None) -> str:
    """Return an info as JSON. An array is replaced by its digest, and an unknown object by its type's name."""
    return json.dumps(_plain(info)) if info else "{}"


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist()) if value.size == 1 or value.dtype == object else _digest([np.asarray(value)])
    return value if isinstance(value, str | int | float | None) else type(value).__name__
