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

from pipeline.envs.envpool_actions import is_vizdoom, real_actions
from pipeline.envs.masks import MASK_KEY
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
_JUMANJI = "envpool.jumanji.registration"
_XLA = "envpool.python.lax"
_CONSOLE_FPS = 60


def find_task(task: str) -> EnvSpec:
    """Return a Gymnasium spec for one of EnvPool's tasks."""
    require_extra("envpool", "envpool", "env.library=envpool")
    import envpool

    importlib.import_module(_JUMANJI)  # `_spec_of` may have imported EnvPool without it
    tasks = envpool.list_all_envs()
    if task not in tasks:
        hint = did_you_mean(task, tasks) or " envpool.list_all_envs() names them."
        raise ConfigError(f"env.id={task} is not one of EnvPool's tasks.{hint}")
    return EnvSpec(task, vector_entry_point=f"{__name__}:Pool", kwargs={"task_id": task})


class EnvPoolVectorEnv(VectorEnv):
    """An EnvPool task as a vector environment. Each seeded reset builds a pool, as EnvPool takes a seed only then."""

    def __init__(self, task_id: str, num_envs: int, **kwargs: Any) -> None:
        for name, cure in _REFUSED.items():
            if kwargs.get(name, False) is not False:
                raise ConfigError(f"env.kwargs.{name} cannot be used with EnvPool. {cure}")
        self._task = task_id
        self.num_envs = num_envs
        self._kwargs = {"num_threads": 1, **kwargs, "num_envs": num_envs}  # the actors are the parallelism
        self._pool: Any = None
        spec = _spec_of(task_id, self._kwargs)
        if is_vizdoom(spec) and "use_combined_action" not in kwargs:
            self._kwargs["use_combined_action"] = True
            spec = _spec_of(task_id, self._kwargs)
        if spec.config.max_num_players > 1:
            raise EnvError(f"EnvPool's {task_id} has several players. Use a PettingZoo environment for a game.")
        with _quiet_bounds():
            self.single_observation_space = spec.observation_space
            self.single_action_space, self._convert_actions = real_actions(spec)
            self.observation_space = batch_space(self.single_observation_space, num_envs)
            self.action_space = batch_space(self.single_action_space, num_envs)
        self.render_mode = kwargs.get("render_mode")
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.is_atari = type(spec).__name__ == "AtariEnvSpec"
        if self.is_atari:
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
        return observations, _tidied(infos)

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        observations, rewards, terminated, truncated, infos = self._pool.step(self._convert_actions(actions))
        # EnvPool calls every end at the time limit a truncation. Only Atari's info says if the game ended too.
        if self.is_atari:
            terminated = infos["terminated"].astype(bool)
        return observations, rewards, terminated, truncated, _tidied(infos)

    def render(self) -> tuple[np.ndarray, ...]:
        return tuple(self._pool.render(np.arange(self.num_envs)))

    def close_extras(self, **kwargs: Any) -> None:
        if self._pool is not None:
            self._pool.close()
        self._pool = None  # its threads end only with its last reference


Pool = EnvPoolVectorEnv  # the name by which specs, and so recorded episodes, refer to it


def _tidied(infos: dict[str, Any]) -> dict[str, Any]:
    """Give a mask in `infos` its usual key, and remove the pool's own numbering, which would be logged as a result.

    Nothing needs that numbering, because a pool that is stepped as a whole answers in order.
    """
    if "legal_action_mask" in infos:
        infos[MASK_KEY] = infos["legal_action_mask"]
    del infos["env_id"], infos["players"]
    return infos


@contextmanager
def _quiet_bounds() -> Iterator[None]:
    """Silence Gymnasium's warning about the float64 bounds that EnvPool gives a float32 Box."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*precision lowered")
        yield


def _spec_of(task: str, kwargs: dict[str, Any]) -> Any:
    """Return EnvPool's spec of a task, importing no more of EnvPool than the task needs."""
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
    """Return a message that names the wrong argument in `kwargs`, or None if none is found.

    EnvPool's own message for a wrong type lists every C++ type, and no name.
    """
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
    """Have imports of `module` give `stand_in`, or raise ImportError if that is None.

    This keeps the heavy parts of EnvPool out of an actor.
    """
    if module in sys.modules:
        yield
        return
    sys.modules[module] = stand_in
    try:
        yield
    finally:
        del sys.modules[module]
