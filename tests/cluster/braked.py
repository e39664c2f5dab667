"""A short run that a test can slow down, so that it does not finish before it is interrupted."""

import time
from pathlib import Path

import gymnasium as gym

from tests.support.running import SMALL

STEPS = 2048
BRAKED = [*SMALL, f"total_steps={STEPS}", "env=gym", "env.factory=tests.cluster.braked:make", "callbacks=[]"]
BRAKE = Path("brake")  # in the working directory
_BRAKED_SECONDS = 0.025  # a step, which stretches the run to most of a minute


class Braked(gym.Wrapper):
    def step(self, action):
        if BRAKE.exists():
            time.sleep(_BRAKED_SECONDS)
        return super().step(action)


def make():
    return Braked(gym.make("CartPole-v1"))


def starts_of(run_dir):
    return (run_dir / "train.log").read_text().count("] Training ")


def resumes_of(run_dir):
    return (run_dir / "train.log").read_text().count("Resuming from")


def under_way(pattern="runs/*/*"):
    """The run folders in which an episode has been logged."""
    logs = Path().glob(f"{pattern}/episodes.csv")
    return sorted(path.parent for path in logs if len(path.read_text().splitlines()) > 1)
