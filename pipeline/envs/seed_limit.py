"""`env.seeds`: keeping the seeds of resets below a limit, or leaving them out."""

from typing import Any

import gymnasium as gym
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv, VectorWrapper

from pipeline.envs.game import Game
from pipeline.envs.seeding import limited_seed


def limit_seeds(env: gym.Env | VectorEnv, seeds: int) -> gym.Env | VectorEnv:
    """Return `env` such that its resets get seeds from 0 to `seeds` - 1, or none if `seeds` is 0."""
    if isinstance(env, Game):
        env.seeds = seeds
        return env
    return _LimitedVector(env, seeds) if isinstance(env, VectorEnv) else _LimitedSingle(env, seeds)


class _LimitedSingle(gym.Wrapper):
    def __init__(self, env: gym.Env, seeds: int) -> None:
        super().__init__(env)
        self._seeds = seeds

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        arguments: dict[str, Any] = {} if options is None else {"options": options}
        return self.env.reset(seed=limited_seed(seed, self._seeds), **arguments)


class _LimitedVector(VectorWrapper):
    def __init__(self, env: VectorEnv, seeds: int) -> None:
        super().__init__(env)
        self._seeds = seeds

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        limited: Any = limited_seed(seed, self._seeds)
        if limited is not None and isinstance(self.unwrapped, SyncVectorEnv | AsyncVectorEnv):
            # Given one seed, they would count up from it, past the limit.
            limited = [limited_seed(seed + index, self._seeds) for index in range(self.num_envs)]
        return self.env.reset(seed=limited, options=options)
