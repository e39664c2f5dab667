"""A task that starts child processes, as a simulator would, and leaves it to the trainer to end them."""

import functools
import subprocess

import gymnasium as gym

SIMULATOR = ["sleep", "3600"]
SIMULATORS_PER_ACTOR = 2


@functools.cache
def _start_simulators() -> list[subprocess.Popen]:
    """Start this actor's simulators, once. One of them leaves the actor's session, and so its process group."""
    return [subprocess.Popen(SIMULATOR), subprocess.Popen(SIMULATOR, start_new_session=True)]


def make(task: str = "CartPole-v1") -> gym.Env:
    _start_simulators()
    return gym.make(task, disable_env_checker=True)
