"""The workloads' environments, the same under either peer's version of Gymnasium."""

from typing import Any

import gymnasium as gym
import numpy as np

from benchmark.drivers.events import ReportEpisodes, report_first_step
from benchmark.workloads import WORKLOADS


def make_environment(workload: str) -> gym.Env:
    env: gym.Env
    if workload == "W3":
        # Pong is imported here, so that CartPole's start-up does not pay for OpenCV and the emulator.
        from benchmark.drivers.pong import Pong

        env = Pong()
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
