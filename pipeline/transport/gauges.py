"""What each worker keeps about itself, for the metrics and the supervisor. Nothing synchronises on it."""

import numpy as np

from pipeline.transport.arena import Arena
from pipeline.transport.blocks import Block

# BEATS counts the turns of a worker's loop. CURSOR is an actor's: see `EnvGroup`.
BUSY_SECONDS, BATCHES, ROWS, BEATS, CURSOR = range(2, 7)
GRAPHS = slice(0, 2)  # the counts of a predictor's `Fallback`


def create_gauges(arena: Arena, workers: int) -> list[Block]:
    layout = {"totals": ((CURSOR + 1,), np.dtype(np.float64))}
    return arena.allocate([layout] * workers, cure="use fewer topology.actors")


def open_gauge(block: Block) -> np.ndarray:
    return block.open()["totals"]
