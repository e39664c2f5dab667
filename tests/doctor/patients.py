"""Environments with something wrong. No torch, as the doctor's worker imports this."""

import random
import subprocess
from pathlib import Path

from gymnasium.vector import SyncVectorEnv

from tests.support.mishaps import MISHAPS
from tests.support.toys import OneLegal, Paid


class Failing(Paid):
    """Starts a simulator that it never ends, and has its mishap at its third step."""

    def __init__(self, mishap):
        super().__init__()
        self.mishap = mishap
        with Path("simulators").open("a") as file:
            print(subprocess.Popen(["sleep", "600"], start_new_session=True).pid, file=file)

    def step(self, action):
        if self.steps == 2:
            MISHAPS[self.mishap]()
        return super().step(action)


class Unseeded(Paid):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, random.random(), *rest


class Hungry(Paid):
    def __init__(self):
        super().__init__()
        self.files = [Path(__file__).open() for _ in range(3)]  # noqa: SIM115

    def close(self):
        for file in self.files:
            file.close()


def unbuildable(place):
    raise KeyError(f"[bold]level[/red] :smile: in {place}")


def vector_with_masks(num_envs):
    return SyncVectorEnv([lambda: OneLegal("info")] * num_envs)


WORLD = {}


class OneWorld(Paid):
    """Keeps its state in its module, as the binding of a simulator does."""

    def reset(self, *, seed=None, options=None):
        observation, info = super().reset(seed=seed)
        WORLD["place"] = self.np_random.random()
        return observation + WORLD["place"], info

    def step(self, action):
        observation, *rest = super().step(action)
        WORLD["place"] += action
        return observation + WORLD["place"], *rest
