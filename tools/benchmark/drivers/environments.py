"""The workloads' environments, the same under either peer's version of Gymnasium."""

from typing import Any

import gymnasium as gym
import numpy as np

from benchmark.drivers.events import ReportEpisodes, report_first_step
from benchmark.workloads import WORKLOADS


def make_pongs(count: int, threads: int, seed: int) -> Any:
    # Pong is imported here, so that CartPole's start-up does not pay for the emulator.
    from benchmark.drivers.pong import Pongs

    games = Pongs(count, threads, seed)
    report_first_step(games)
    return games


def make_environment(workload: str) -> gym.Env:
    env: gym.Env
    if workload == "W4":
        from popgym.envs.repeat_previous import RepeatPreviousMedium

        env = WithPreviousAction(RepeatPreviousMedium())
    else:
        env = gym.make("Pendulum-v1" if WORKLOADS[workload].is_off_policy else "CartPole-v1")
    if workload == "L2":
        env = HideVelocities(env)
    if WORKLOADS[workload].solves:
        return ReportEpisodes(env)
    report_first_step(env)
    return env


class HideVelocities(gym.ObservationWrapper):
    """A wrapper that sets CartPole's two velocities to zero."""

    _VISIBLE = np.array([1, 0, 1, 0], np.float32)

    def observation(self, observation: Any) -> Any:
        return observation * self._VISIBLE


class WithPreviousAction(gym.Wrapper):
    """A wrapper that shows a Discrete observation and the previous action, each one-hot, as W4's network sees them."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        observations, actions = env.observation_space.n, env.action_space.n
        self.observation_space = gym.spaces.Box(0, 1, (observations + actions,), np.float32)
        # By observation and action. The last action stands for none.
        self._table = np.array(
            [[[*seen, *done] for done in np.eye(actions + 1, actions)] for seen in np.eye(observations)], np.float32
        )

    def reset(self, **arguments: Any) -> Any:
        observation, info = self.env.reset(**arguments)
        return self._table[observation, -1], info

    def step(self, action: Any) -> Any:
        observation, *rest = self.env.step(action)
        return self._table[observation, action], *rest
