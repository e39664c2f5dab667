"""CartPole with simulators beside it, which only the trainer can end."""

import functools
import subprocess

import gymnasium as gym

SIMULATOR = ["sleep", "3600"]
SIMULATORS_PER_ACTOR = 2


@functools.cache
def _simulators() -> list[subprocess.Popen]:
    """One of them leaves the actor's session, and so its process group."""
    return [subprocess.Popen(SIMULATOR, start_new_session=apart) for apart in (False, True)]


def make() -> gym.Env:
    _simulators()
    return gym.make("CartPole-v1", disable_env_checker=True)
