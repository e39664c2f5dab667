"""Using a vector environment as an ordinary one."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from pipeline.envs.masks import mask_method
from pipeline.envs.spaces import leaves_of, nest


def autoreset_mode(env: VectorEnv) -> AutoresetMode:
    """Return the autoreset mode that a vector environment declares."""
    # The attribute is preferred, as many environments share one class-level metadata dictionary.
    declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    return AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))


def info_of(infos: dict[str, Any], index: int) -> dict[str, Any]:
    """Return one environment's part of a vector environment's info."""
    info = {}
    for key, values in infos.items():
        if str(key).startswith("_") or (f"_{key}" in infos and not infos[f"_{key}"][index]):
            continue
        if isinstance(values, dict):
            info[key] = info_of(values, index)
        else:
            info[key] = values[index] if isinstance(values, np.ndarray | list | tuple) else values
    return info


class Unbatched(gym.Env):
    """The first environment of a vector environment, for evaluation and for ordinary wrappers.

    Any others in it copy the first one's actions, and are ignored.
    """

    def __init__(self, vector: VectorEnv) -> None:
        self.vector = vector
        self.observation_space = vector.single_observation_space
        self.action_space = vector.single_action_space
        self._observation_leaves = leaves_of(self.observation_space, "observation")
        self._action_leaves = leaves_of(self.action_space, "action")
        self._resets_itself = autoreset_mode(vector) is not AutoresetMode.DISABLED
        masks = mask_method(vector)
        if masks:
            self.action_masks = lambda: masks()[0]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict]:
        observations, infos = self.vector.reset(seed=seed, options=options)
        return self._first(observations), info_of(infos, 0)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        copies = [np.stack([leaf.pick(action)] * self.vector.num_envs) for leaf in self._action_leaves]
        observations, rewards, terminated, truncated, infos = self.vector.step(nest(self.action_space, copies))
        observation = self._first(observations)
        info = info_of(infos, 0)
        ended = np.logical_or(terminated, truncated)
        if ended[0]:
            observation = info.get("final_obs", observation)
            info = info.get("final_info", info)
        elif ended.any() and not self._resets_itself:
            self.vector.reset(options={"reset_mask": ended})
        return observation, float(rewards[0]), bool(terminated[0]), bool(truncated[0]), info

    def close(self) -> None:
        self.vector.close()

    def _first(self, observations: Any) -> Any:
        values = [np.array(leaf.pick(observations)[0]) for leaf in self._observation_leaves]
        return nest(self.observation_space, values)
