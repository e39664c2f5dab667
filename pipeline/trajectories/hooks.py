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

from pipeline.envs.calls import BEFORE_RESET, EnvCall, carried_over
from pipeline.envs.game import Game
from pipeline.envs.recipe import Recipe
from pipeline.trajectories.origin import Origin
from pipeline.trajectories.snapshot import AgentState


class EpisodeCallbacks:
    """A callback with Flatland's three hooks. Each environment gets a copy, in the process that steps it.

    `kwargs` has `env_index`, `seed`, `step`, `observation` and `info`; and after a step, `action`, `reward`,
    `terminated` and `truncated`. More may be added, so always accept `**kwargs`.
    """

    envs: int | None = None  # how many of the environments get it, from the first; None is all
    needs_predictions = False  # in training, each step's hook then also gets the `prediction` behind its action

    def on_episode_start(self, *, env: Any = None, data_dir: Path | None = None, **kwargs: Any) -> None:
        """Called after the reset."""

    def on_episode_step(self, *, env: Any = None, data_dir: Path | None = None, **kwargs: Any) -> None:
        """Called after every step, the last included."""

    def on_episode_end(self, *, env: Any = None, data_dir: Path | None = None, **kwargs: Any) -> None:
        """Called after the last step's `on_episode_step`."""

    def close(self) -> None:
        """Called when the environment is closed, perhaps in the middle of an episode."""


@dataclass
class EpisodeContext:
    """What the recorder needs beside the hooks' public arguments. The hooks get it as `context`."""

    env: gym.Env  # in a game, this is the `Game`, and the hooks' `env` is the user's environment inside it
    origin: Origin
    agent: Callable[[bool], AgentState | None]  # its argument says whether the episode is at its start
    calls: list[tuple[int, EnvCall]]  # as in `Record.calls`
    prediction: Callable[[], Any]


@dataclass(frozen=True)
class Hooks:
    """A run's episode callbacks, and the folder that they write in."""

    callbacks: tuple[EpisodeCallbacks, ...]
    data_dir: Path

    @property
    def reach(self) -> int:
        """The number of environments, from the first, that have any callback."""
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
        """Return environment `index` wrapped with copies of its callbacks, or as it is if it has none."""
        own = [callback for callback in self.callbacks if not callback.envs or index < callback.envs]
        if not own:
            return env
        self.data_dir.mkdir(parents=True, exist_ok=True)
        copies = pickle.loads(cloudpickle.dumps(own))
        context = EpisodeContext(env, Origin(recipe, index), agent, calls=[], prediction=prediction)
        return Hooked(env, copies, self.data_dir, context)


class Hooked(gym.Wrapper):
    """A wrapper that calls episode callbacks at each reset and step."""

    def __init__(
        self, env: gym.Env, callbacks: list[EpisodeCallbacks], data_dir: Path, context: EpisodeContext
    ) -> None:
        super().__init__(env)
        self._callbacks = callbacks
        self._context = context
        shown = env.callback_env if isinstance(env, Game) else env
        self._common: dict[str, Any] = {
            "env": shown,
            "data_dir": data_dir,
            "env_index": context.origin.index,
            "context": context,
        }
        self._steps = BEFORE_RESET
        self._needs_predictions = any(callback.needs_predictions for callback in callbacks)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._steps = 0
        self._common["seed"] = seed
        calls = [call for _, call in self._context.calls]
        kept = carried_over(calls, [(call.kind, call.name) for call in calls])
        self._context.calls = [(BEFORE_RESET, call) for call in kept]
        for callback in self._callbacks:
            callback.on_episode_start(**self._common, step=0, observation=observation, info=info)
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        taken = copy.deepcopy(action)  # some environments change it in place
        result = self.env.step(action)
        observation, reward, terminated, truncated, info = result
        self._steps += 1
        event = {
            "step": self._steps,
            "observation": observation,
            "info": info,
            "action": taken,
            "reward": reward,
            "terminated": terminated,
            "truncated": truncated,
            **self._common,
        }
        if self._needs_predictions:
            event["prediction"] = self._context.prediction()
        for callback in self._callbacks:
            callback.on_episode_step(**event)
        if terminated or truncated:
            for callback in self._callbacks:
                callback.on_episode_end(**event)
        return result

    def note_call(self, call: EnvCall) -> None:
        """Record a call that changed the environment, so that a replay can make it too."""
        self._context.calls.append((self._steps, call.copy()))

    def close(self) -> None:
        with closing(self.env):
            for callback in self._callbacks:
                callback.close()
