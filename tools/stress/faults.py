"""The random series of faults that a seed gives."""

import random
from enum import Enum
from itertools import cycle, islice
from typing import NamedTuple


class Kind(Enum):
    KILL_ACTOR = "an actor killed"
    KILL_PREDICTOR = "a predictor killed"
    FREEZE_ACTOR = "an actor frozen"
    FREEZE_PREDICTOR = "a predictor frozen"
    KILL_MAIN = "the main process killed"
    KILL_ALL = "every process killed"
    KILL_IN_SAVE = "the main process killed as a save begins"
    FULL_DISK = "the disk full"
    KILL_ON_FULL_DISK = "the main process killed while the disk is full"
    DAMAGED_CHECKPOINT = "the newest checkpoint damaged"
    UNREADABLE_CHECKPOINT = "the newest checkpoint unreadable for one start"
    REMOVED_NAMES = "its names in /dev/shm removed, and a worker killed"


class Fault(NamedTuple):
    kind: Kind
    delay_s: float
    overlaps: bool  # whether it comes before the run has recovered from the previous fault
    pick: int  # chooses among the workers that it could hit, or the place of the damage


_LONGEST_DELAY_S = 0.6
_OVERLAP_PROBABILITY = 0.6
# The kinds in their proportions. One of each comes first, so that a short series has every kind.
_MIX = [
    *Kind,
    *[Kind.KILL_ACTOR] * 6,
    *[Kind.KILL_PREDICTOR, Kind.FREEZE_ACTOR] * 2,
    *[Kind.FREEZE_PREDICTOR, Kind.KILL_MAIN, Kind.KILL_IN_SAVE],
    *[Kind.FULL_DISK, Kind.REMOVED_NAMES],
]


def draw_faults(count: int, seed: int) -> list[Fault]:
    rng = random.Random(seed)
    kinds = list(islice(cycle(_MIX), count))
    rng.shuffle(kinds)
    return [
        Fault(
            kind=kind,
            delay_s=rng.uniform(0, _LONGEST_DELAY_S),
            overlaps=rng.random() < _OVERLAP_PROBABILITY,
            pick=rng.randrange(2**16),
        )
        for kind in kinds
    ]
