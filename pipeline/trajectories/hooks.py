"""Episode callbacks, which run beside an environment, and the wrapper that calls them."""

import copy
import pickle
import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium as gym

from pipeline.envs.calls import EnvCall, carried_over
from pipeline.envs.game import Game
from pipeline.envs.recipe import Recipe
from pipeline.trajectories.origin import Origin
from pipeline.trajectories.snapshot import AgentState


class EpisodeCallbacks:
    """Flatland's three hooks. Each environment gets a copy of its own, in the process that steps it.

    `kwargs` has `env_index`, `seed`, `step`, `observation` and `info`; and after a step, `action`, `reward`,
    `terminated` and `truncated`. More may be added, so always accept `**kwargs`.
    """

    envs: int | None = None  # how many of the environments get it, from the first; None is all
    needs_predictions = False  # in training, each step's hook then also gets the `prediction` behind its action

    def on_episode_start(self, *, env: Any = None, data_dir: Path | None = None, **kwargs: Any) -> None:
        """After the reset."""

    def on_episode_step(self, *, env: Any = None, data_dir: Path | None = None, **kwargs: Any) -> None:
        """After every step, the last included."""

    def on_episode_end(self, *, env: Any = None, data_dir: Path | None = None, **kwargs: Any) -> None:
        """After the last step's `on_episode_step`."""

    def close(self) -> None:
        """When the environment is closed, perhaps in the middle of an episode."""


@dataclass
class Seat:
    """What the recorder needs beside the hooks' public arguments."""

    env: gym.Env  # of a game, the `Game` around what the hooks get
    origin: Origin
    agent: Callable[[bool], AgentState | None]  # given whether the episode is at its start
    calls: list[tuple[int, EnvCall]]  # as in `Record.calls`
    prediction: Callable[[], Any]


@dataclass(frozen=True)
class Hooks:
    callbacks: tuple[EpisodeCallbacks, ...]
    data_dir: Path

    @property
    def reach(self) -> int:
        """How many environments, from the first, have any callback."""
        return max((callback.envs or sys.maxsize for callback in self.callbacks), default=0)

    @property
    def need_predictions(self) -> bool:
        return any(callback.needs_predictions for callback in self.callbacks)

    def attach(
        self,
        env: gym.Env,
        recipe: Recipe,
        index: int,
        agent: Callable[[bool], AgentState | None],
        prediction: Callable[[], Any] = lambda: None,
    ) -> gym.Env:
        own = [callback for callback in self.callbacks if index < (callback.envs or index + 1)]
        if not own:
            return env
        self.data_dir.mkdir(parents=True, exist_ok=True)
        return Hooked(
            env,
            pickle.loads(cloudpickle.dumps(own)),
            self.data_dir,
            Seat(env, Origin(recipe, index), agent, [], prediction),
        )


class Hooked(gym.Wrapper):
    def __init__(self, env: gym.Env, callbacks: list[EpisodeCallbacks], data_dir: Path, seat: Seat) -> None:
        super().__init__(env)
        self._callbacks, self._seat = callbacks, seat
        shown = env.callback_env if isinstance(env, Game) else env
        self._common: dict[str, Any] = {
            "env": shown,
            "data_dir": data_dir,
            "env_index": seat.origin.index,
            "seat": seat,
        }
        self._steps, self._needs_predictions = -1, any(callback.needs_predictions for callback in callbacks)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._steps, self._common["seed"] = 0, seed
        calls = [call for _, call in self._seat.calls]
        self._seat.calls = [(-1, call) for call in carried_over(calls, [(call.kind, call.name) for call in calls])]
        for callback in self._callbacks:
            callback.on_episode_start(**self._common, step=0, observation=observation, info=info)
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        taken = copy.deepcopy(action)  # some environments change it in place
        observation, reward, terminated, truncated, info = result = self.env.step(action)
        self._steps += 1
        event = {"step": self._steps, "observation": observation, "info": info, "action": taken, "reward": reward}
        event |= {"terminated": terminated, "truncated": truncated, **self._common}
        if self._needs_predictions:
            event["prediction"] = self._seat.prediction()
        for callback in self._callbacks:
            callback.on_episode_step(**event)
        if terminated or truncated:
            for callback in self._callbacks:
                callback.on_episode_end(**event)
        return result

    def note_call(self, call: EnvCall) -> None:
        self._seat.calls.append((self._steps, copy.deepcopy(call)))  # the environment may change an argument later

    def close(self) -> None:
        with closing(self.env):
            for callback in self._callbacks:
                callback.close()
