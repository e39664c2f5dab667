"""EnvPool's tasks as Gymnasium vector environments that `reset(seed=...)` seeds and `close()` ends."""

import importlib
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from pipeline.errors import ConfigError, EnvError, did_you_mean
from pipeline.imports import require_extra

_WHOLE_GAMES = "Episodes are whole games here, so that logged returns are the game's scores."
_REFUSED = {
    "seed": "Use seed=N.",
    "env_seed": "Use seed=N.",
    "batch_size": "A group is stepped as a whole. Limit its size with topology.max_batch.",
    "reward_clip": "Use algo.reward_clip=1, which leaves the logged returns unclipped.",
    "episodic_life": _WHOLE_GAMES,
    "zero_discount_on_life_loss": _WHOLE_GAMES,
}
_JUMANJI, _XLA = "envpool.jumanji.registration", "envpool.python.lax"
_CONSOLE_FPS = 60


def find_task(task: str) -> EnvSpec:
    require_extra("envpool", "envpool", "env.library=envpool")
    import envpool

    importlib.import_module(_JUMANJI)  # in case a Pool came first, and left it out
    if task not in (tasks := envpool.list_all_envs()):
        hint = did_you_mean(task, tasks) or " envpool.list_all_envs() names them."
        raise ConfigError(f"env.id={task} is not one of EnvPool's tasks.{hint}")
    return EnvSpec(task, vector_entry_point=f"{__name__}:Pool", kwargs={"task_id": task})


class Pool(VectorEnv):
    """EnvPool takes a seed only when a pool is built, so each seeded reset builds one."""

    def __init__(self, task_id: str, num_envs: int, **kwargs: Any) -> None:
        for name, cure in _REFUSED.items():
            if kwargs.get(name, False) is not False:
                raise ConfigError(f"env.kwargs.{name} cannot be used with EnvPool. {cure}")
        self._task, self.num_envs = task_id, num_envs
        self._kwargs = {"num_threads": 1, **kwargs, "num_envs": num_envs}  # the actors are the parallelism
        self._pool: Any = None
        spec = _spec_of(task_id, self._kwargs)
        if spec.config.max_num_players > 1:
            raise EnvError(f"EnvPool's {task_id} has several players. Use a PettingZoo environment for a game.")
        with _quiet_bounds():
            self.single_observation_space, self.single_action_space = spec.observation_space, spec.action_space
            self.observation_space = batch_space(self.single_observation_space, num_envs)
            self.action_space = batch_space(self.single_action_space, num_envs)
        self.render_mode = kwargs.get("render_mode")
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self._is_atari = type(spec).__name__ == "AtariEnvSpec"
        if self._is_atari:
            self.metadata["render_fps"] = _CONSOLE_FPS / spec.config.frame_skip

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None or self._pool is None:
            import envpool

            self.close_extras()
            # Environment i gets seed + i, which must fit an int32.
            first = int(self.np_random.integers(2**30)) if seed is None else seed % 2**30
            self._pool = envpool.make_gymnasium(self._task, seed=first, **self._kwargs)
        with _quiet_bounds():
            observations, infos = self._pool.reset(options=options)
        return observations, _without_numbering(infos)

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        observations, rewards, terminated, truncated, infos = self._pool.step(actions)
        if self._is_atari:  # EnvPool calls every end at the time limit a truncation, and only Atari tells more
            terminated = infos["terminated"].astype(bool)
        return observations, rewards, terminated, truncated, _without_numbering(infos)

    def render(self) -> tuple[np.ndarray, ...]:
        return tuple(self._pool.render(np.arange(self.num_envs)))

    def close_extras(self, **kwargs: Any) -> None:
        if self._pool is not None:
            self._pool.close()
        self._pool = None  # its threads end only with its last reference


def _without_numbering(infos: dict[str, Any]) -> dict[str, Any]:
    """A pool that is stepped as a whole answers in order, and its own numbers would be logged as if results."""
    del infos["env_id"], infos["players"]
    return infos


@contextmanager
def _quiet_bounds() -> Iterator[None]:
    """EnvPool gives a float32 Box float64 bounds, of which Gymnasium warns."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*precision lowered")
        yield


def _spec_of(task: str, kwargs: dict[str, Any]) -> Any:
    with _instead_of(_XLA, None):  # which imports JAX where that is installed
        with _instead_of(_JUMANJI, ModuleType(_JUMANJI)):  # which imports matplotlib
            import envpool
        if task not in envpool.list_all_envs():
            importlib.import_module(_JUMANJI)
        try:
            return envpool.make_spec(task, **kwargs)
        except (TypeError, ValueError) as error:
            raise ConfigError(_mistake_in(task, kwargs) or f"env.kwargs do not suit {task}: {error}") from None
        except ImportError as error:  # a system library, which it names
            raise ConfigError(f"{task} cannot be built: {error}") from None


def _mistake_in(task: str, kwargs: dict[str, Any]) -> str | None:
    """EnvPool's own message for a wrong type lists every C++ type, and no name."""
    import envpool

    defaults = envpool.make_spec(task).config._asdict()
    for name, value in kwargs.items():
        try:
            envpool.make_spec(task, **{name: value})
        except TypeError:
            if name in defaults:
                return f"env.kwargs.{name}={value} has the wrong type for {task}, whose default is {defaults[name]!r}."
            hint = did_you_mean(name, defaults) or f" It takes: {', '.join(defaults)}."
            return f"env.kwargs: EnvPool's {task} has no argument {name}.{hint}"
        except ValueError:
            break
    return None


@contextmanager
def _instead_of(module: str, stand_in: Any) -> Iterator[None]:
    """Keeps a heavy part of EnvPool out of an actor. With None, importing it raises ImportError."""
    if module in sys.modules:
        yield
        return
    sys.modules[module] = stand_in
    try:
        yield
    finally:
        del sys.modules[module]
