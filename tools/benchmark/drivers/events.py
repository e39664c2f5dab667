"""Events that a peer reports to the benchmark, through files in the working directory."""

import functools
import time
from pathlib import Path
from typing import Any, TextIO

import gymnasium as gym
from torch.optim.optimizer import Optimizer, register_optimizer_step_post_hook

from benchmark import logs


@functools.cache
def _log(name: str) -> TextIO:
    # The file is line-buffered and appended to, so that several processes can share it and be killed at any time.
    return Path(name).open("a", buffering=1)


def _report(name: str, *values: float) -> None:
    _log(name).write(" ".join(map(str, (time.monotonic(), *values))) + "\n")


def report_updates() -> None:
    """Report every gradient step that this process takes."""
    register_optimizer_step_post_hook(lambda *_: _report(logs.UPDATES))


def report_steps_of(optimizer: Optimizer) -> None:
    """Report the steps of one optimiser, for an algorithm whose gradient step has several."""
    optimizer.register_step_post_hook(lambda *_: _report(logs.UPDATES))


def report_first_step(env: Any) -> None:
    """Report the environment's first step. `env.step` is replaced for one call, so later steps cost nothing extra."""

    def step_once(action: Any) -> Any:
        delattr(env, "step")
        _report(logs.FIRST_STEP)
        return env.step(action)

    env.step = step_once


class ReportEpisodes(gym.Wrapper):
    """A wrapper that reports each episode's return, before the peer scales or normalises any reward."""

    _score = 0.0

    def reset(self, **kwargs: Any) -> Any:
        self._score = 0.0
        return self.env.reset(**kwargs)

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        _, reward, terminated, truncated, _ = result
        self._score += float(reward)
        if terminated or truncated:
            _report(logs.EPISODES, self._score)
        return result
