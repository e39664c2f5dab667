"""How the learning rate and the entropy bonus change over a run."""

import math
from typing import NamedTuple

from pipeline.config.schema import Config


class Rates(NamedTuple):
    lr: float
    entropy_coef: float


def scheduled_rates(config: Config, steps: int, seconds: float) -> Rates:
    algo = config.algo
    # By the clock only if there is nothing else to go by, so that a time limit does not change what is learnt.
    length = algo.schedule_steps or config.total_steps
    time_limit = None if config.deterministic else config.max_seconds
    done = min(1.0, steps / length if length else seconds / (time_limit or math.inf))
    if algo.schedule == "cosine":
        done = (1 - math.cos(math.pi * done)) / 2
    return Rates(
        algo.lr * (1 + done * (algo.lr_final_scale - 1)),
        algo.entropy_coef * (1 + done * (algo.entropy_final_scale - 1)),
    )
