"""How the learning rate and the entropy bonus change over a run."""

import math
from typing import NamedTuple

from pipeline.config.schema import Config


class Rates(NamedTuple):
    """The scheduled values for one gradient step."""

    lr: float
    entropy_coef: float


def schedule_position(config: Config, steps: int, seconds: float) -> float:
    """Return how far the schedules have gone from their first values to their final ones, from 0 to 1."""
    length = config.algo.schedule_steps or config.total_steps
    # The clock counts only if there is nothing else to go by, so that a time limit does not change what is learnt.
    done = min(1.0, steps / length if length else seconds / (config.max_seconds or math.inf))
    if config.algo.schedule == "cosine":
        return (1 - math.cos(math.pi * done)) / 2
    return done


def scheduled_rates(config: Config, steps: int, seconds: float) -> Rates:
    algo = config.algo
    done = schedule_position(config, steps, seconds)
    return Rates(
        lr=algo.lr * (1 + done * (algo.lr_final_scale - 1)),
        entropy_coef=algo.entropy_coef * (1 + done * (algo.entropy_final_scale - 1)),
    )
