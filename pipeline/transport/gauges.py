"""Running totals that each worker keeps about itself, for the metrics. Nothing synchronises on them."""

import numpy as np

from pipeline.transport.arena import Arena, Block

BUSY_SECONDS, BATCHES, ROWS = range(3)


def create_gauges(arena: Arena, workers: int) -> list[Block]:
    layout = {"totals": ((3,), np.dtype(np.float64))}
    return arena.allocate([layout] * workers, cure="use fewer topology.actors")


def open_gauge(block: Block) -> np.ndarray:
    return block.open()["totals"]
