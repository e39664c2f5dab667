"""Stable-Baselines3's PPO: the fastest settings found for speed, and RL Zoo's for solving CartPole."""

import sys
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import gymnasium as gym
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecNormalize
from torch import nn

from benchmark.drivers.environments import make_environment, make_pongs
from benchmark.drivers.events import report_updates
from benchmark.workloads import BATCH_SIZE, PEER_ENVS, ROLLOUT, WORKLOADS

ENDLESS = 10**9  # steps; the benchmark ends the run
THREADS = 2  # where speed is measured
ZOO_STEPS = 100_000
ZOO_ENVS = 8
ZOO_GAMMA = 0.98


class SharedTrunk(BaseFeaturesExtractor):  # type: ignore[misc]
    """An MLP under both heads, where `net_arch` would give the policy and the value one each."""

    def __init__(self, space: gym.spaces.Box, widths: list[int]) -> None:
        super().__init__(space, features_dim=widths[-1])
        self.layers = nn.Sequential()
        for inputs, outputs in pairwise([space.shape[0], *widths]):
            self.layers.extend([nn.Linear(inputs, outputs), nn.Tanh()])

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return self.layers(observations)


class VecPongs(VecEnv):  # type: ignore[misc]
    """ALE's vector environment as a `VecEnv`. It has a thread on each core, since nothing else runs while it steps."""

    def __init__(self, count: int, seed: int) -> None:
        self._games = make_pongs(count, THREADS, seed)
        super().__init__(count, self._games.observation_space, self._games.action_space)

    def reset(self) -> Any:
        return self._games.reset()

    def step_async(self, actions: Any) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        observations, rewards, terminated, truncated = self._games.step(self._actions)
        return observations, rewards, terminated | truncated, [{} for _ in rewards]

    def close(self) -> None:
        del self._games

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [None] * self.num_envs  # only `render_mode` is asked for

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise AttributeError(attr_name)

    def env_method(self, method_name: str, *_: Any, **__: Any) -> list[Any]:
        raise AttributeError(method_name)

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [False] * self.num_envs


def trunk(*widths: int) -> dict[str, Any]:
    return {"features_extractor_class": SharedTrunk, "features_extractor_kwargs": {"widths": list(widths)}}


def zoo_decay(initial: float) -> Callable[[float], float]:
    """Return a schedule that falls linearly over RL Zoo's budget.

    It then stays near zero, while the mean of 100 episodes catches up.
    """

    def schedule(share_left: float) -> float:
        steps = (1 - share_left) * ENDLESS
        return initial * max(1 - steps / ZOO_STEPS, 1e-6)

    return schedule


SPEED: dict[str, Any] = {"n_steps": ROLLOUT, "batch_size": BATCH_SIZE, "n_epochs": 1}
ZOO: dict[str, Any] = {
    "n_steps": 32,
    "batch_size": 256,
    "n_epochs": 20,
    "gamma": ZOO_GAMMA,
    "gae_lambda": 0.8,
    "ent_coef": 0.0,
    "learning_rate": zoo_decay(1e-3),
    "clip_range": zoo_decay(0.2),
}
SHARED_LSTM = {"net_arch": [], "lstm_hidden_size": 256, "shared_lstm": True, "enable_critic_lstm": False}
ZOO_LSTM = {
    "net_arch": {"pi": [64], "vf": [64]},
    "lstm_hidden_size": 64,
    "enable_critic_lstm": True,
    "activation_fn": nn.ReLU,
    "ortho_init": False,
}
POLICIES: dict[str, tuple[str, dict[str, Any]]] = {
    "W1": ("MlpPolicy", {"net_arch": [], **trunk(64, 64)}),
    "W2": ("MlpLstmPolicy", {**SHARED_LSTM, **trunk(64)}),
    "W3": ("CnnLstmPolicy", SHARED_LSTM),
    "L1": ("MlpPolicy", {}),
    "L2": ("MlpLstmPolicy", ZOO_LSTM),
}


def main(workload: str, device: str, seed: str) -> None:
    if WORKLOADS[workload].solves:
        settings = ZOO
        env_count = ZOO_ENVS
        torch.set_num_threads(1)
    else:
        settings = SPEED
        env_count = PEER_ENVS[workload]
        torch.set_num_threads(THREADS)
        report_updates()

    if workload == "W3":
        envs = VecPongs(env_count, int(seed))
    else:
        envs = DummyVecEnv([partial(make_environment, workload)] * env_count)
    if workload == "L2":
        envs = VecNormalize(envs, gamma=ZOO_GAMMA)
    policy, policy_kwargs = POLICIES[workload]
    algorithm = PPO
    if "Lstm" in policy:
        from sb3_contrib import RecurrentPPO

        algorithm = RecurrentPPO
    algorithm(policy, envs, policy_kwargs=policy_kwargs, device=device, seed=int(seed), **settings).learn(ENDLESS)


if __name__ == "__main__":
    main(*sys.argv[1:])
