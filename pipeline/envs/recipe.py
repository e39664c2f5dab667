"""How to build a run's environments. Resolved in the main process, and sent to actors by cloudpickle."""

import inspect
import logging
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator
from gymnasium.vector import VectorEnv, VectorWrapper

from pipeline.config.schema import EnvConfig
from pipeline.envs import ale
from pipeline.envs.envpool import find_task
from pipeline.envs.game import is_game
from pipeline.envs.generators import global_generators_seeded
from pipeline.envs.pettingzoo import as_game
from pipeline.envs.registry import FactoryWithRegistry, find_spec, require_extra_of
from pipeline.envs.roles import RoleSetting
from pipeline.envs.scripts import Script, import_scripts
from pipeline.envs.seed_limit import limit_seeds
from pipeline.envs.unbatch import Unbatched
from pipeline.errors import ConfigError, EnvError
from pipeline.imports import bind_target, check_arguments, import_callable

log = logging.getLogger(__name__)

Source = EnvSpec | Callable[..., Any]


@dataclass(frozen=True)
class Recipe:
    """All that it takes to build an environment and its wrappers. Recorded episodes store its fields by name."""

    source: Source
    kwargs: dict[str, Any]
    wrappers: tuple[partial, ...]
    sized: bool  # the source builds a vector environment of any size that it is asked for
    seeds: int | None = None  # the value of `env.seeds`
    roles: RoleSetting = None
    scripts: dict[str, Script] = field(default_factory=dict)

    @classmethod
    def from_config(cls, config: EnvConfig, source: Source | None = None) -> Self:
        """Return the recipe that `config` describes. `source`, if given, replaces its id or factory."""
        if source is None:
            source = find_source(config)
        elif not isinstance(source, EnvSpec | FactoryWithRegistry):
            source = FactoryWithRegistry(source)
        if isinstance(source, EnvSpec):
            sized = config.vector or source.entry_point is None
            if sized and source.vector_entry_point is None:
                raise ConfigError(f"{source.id} has no native vector environment. Set env.vector=false.")
        else:
            supplied = {name: 0 for name in ("env_index", "num_envs") if _takes(source, name)}
            check_arguments(source, supplied | config.kwargs, "env.kwargs")
            sized = _takes(source, "num_envs") and "num_envs" not in config.kwargs
        wrappers = [bind_target(entry, "env.wrappers") for entry in config.preset_wrappers + config.wrappers]
        kwargs = config.kwargs
        ale_options = ale.requested_options(source, kwargs) if sized else set()
        if ale_options:
            kwargs = kwargs | ale.WHOLE_GAMES
        if "reward_clipping" in ale_options:
            wrappers.append(partial(ale.clipped_for_learning))
        if "episodic_life" in ale_options:
            log.warning("episodic_life is turned off: episodes are whole games, so that returns are the game's scores.")
        return cls(source, kwargs, tuple(wrappers), sized, config.seeds, config.roles, import_scripts(config.scripts))

    @property
    def name(self) -> str:
        if isinstance(self.source, EnvSpec):
            return self.source.id
        return getattr(self.source, "__name__", type(self.source).__name__)

    def preload(self) -> None:
        """Do the imports that the first build would do."""
        if isinstance(self.source, EnvSpec) and isinstance(self.source.entry_point, str):
            load_env_creator(self.source.entry_point)

    def build(self, index: int, size: int = 1) -> gym.Env | VectorEnv:
        """Build environment `index`, or a vector environment that starts there and holds `size` if it can."""
        env = self._build_wrapped(index, size)
        return env if self.seeds is None else limit_seeds(env, self.seeds)

    def build_single(self, index: int) -> gym.Env:
        """Build environment `index` as an ordinary one, which can be seeded and recorded by itself."""
        env = self.build(index)
        return Unbatched(env) if isinstance(env, VectorEnv) else env

    def build_for_evaluation(self, index: int) -> gym.Env:
        """Build as `build_single` does. A constructor that draws from the global generators always draws the same."""
        self.preload()
        with global_generators_seeded(0):
            return self.build_single(index)

    def _build_wrapped(self, index: int, size: int) -> gym.Env | VectorEnv:
        env = self._build_bare(index, size)
        for wrapper in self.wrappers:
            for_vectors = isinstance(wrapper.func, type) and issubclass(wrapper.func, VectorWrapper)
            for_singles = isinstance(wrapper.func, type) and issubclass(wrapper.func, gym.Wrapper)
            if is_game(env) and (for_singles or for_vectors):
                env.close()
                raise ConfigError(f"env.wrappers: {wrapper.func.__name__} does not fit {self.name}. Use PettingZoo's.")
            if isinstance(env, VectorEnv) and for_singles and env.num_envs == 1 and self.sized:
                env = Unbatched(env)
            elif (for_singles and isinstance(env, VectorEnv)) or (for_vectors and not isinstance(env, VectorEnv)):
                env.close()
                kind = "gymnasium.Wrapper" if for_vectors else "gymnasium.vector.VectorWrapper"
                raise ConfigError(f"env.wrappers: {wrapper.func.__name__} does not fit {self.name}. Use a {kind}.")
            env = wrapper(env)
        if not is_game(env) and self.roles in (None, "shared") and not self.scripts:
            return env
        with ExitStack() as on_error:
            on_error.callback(env.close)
            if not is_game(env):
                raise ConfigError(
                    f"env.roles and env.scripts are for PettingZoo games, and {self.name} has one agent. "
                    "Leave them out."
                )
            game = as_game(env, self.roles, self.scripts)
            on_error.pop_all()
        return game

    def _build_bare(self, index: int, size: int) -> gym.Env | VectorEnv:
        """Build the environment without the configured wrappers."""
        if isinstance(self.source, EnvSpec):
            try:
                if self.sized:
                    return gym.make_vec(self.source, size, "vector_entry_point", **self.kwargs)
                # Gymnasium's checkers cost time and end in a traceback. The actors check every step themselves.
                return gym.make(
                    replace(self.source, order_enforce=False), **{"disable_env_checker": True, **self.kwargs}
                )
            except TypeError as error:
                if not any(f"unexpected keyword argument {name!r}" in str(error) for name in self.kwargs):
                    raise
                raise ConfigError(
                    f"env.kwargs: {error.__cause__ or error}. Check its spelling for {self.name}."
                ) from None
            except gym.error.DependencyNotInstalled as error:
                raise ConfigError(f"{self.name} cannot be built: {error}") from None
        numbers = {"env_index": index} if _takes(self.source, "env_index") else {}
        if self.sized:
            numbers["num_envs"] = size
        env = self.source(**{**numbers, **self.kwargs})
        if not (isinstance(env, gym.Env | VectorEnv) or is_game(env)):
            raise EnvError(
                f"The factory {self.name} returned a {type(env).__module__}.{type(env).__name__}. It must "
                "return a gymnasium.Env, a gymnasium.vector.VectorEnv or a PettingZoo environment; wrap an old Gym "
                "one with shimmy."
            )
        return env


def find_source(config: EnvConfig) -> Source:
    """Return the spec or the factory that `config` names."""
    if config.factory:
        require_extra_of(config.factory)
        return import_callable(config.factory, "env.factory")
    if config.id:
        return find_task(config.id) if config.library == "envpool" else find_spec(config.id)
    raise ConfigError("No environment is named. Add env.id=CartPole-v1 or env.factory=module:function.")


def _takes(factory: Callable[..., Any], parameter: str) -> bool:
    return parameter in inspect.signature(factory).parameters
