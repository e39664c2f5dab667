"""Which faults a seed deals, in what order and how far apart."""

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


class Fault(NamedTuple):
    kind: Kind
    delay_s: float
    overlaps: bool  # it does not wait for the run to get over the one before
    pick: int  # chooses among the possible victims


_LONGEST_DELAY_S = 0.6
_OVERLAPPING = 0.6
# One of each comes first, so that a short series has every kind.
_DECK = [
    *Kind,
    *[Kind.KILL_ACTOR] * 6,
    *[Kind.KILL_PREDICTOR, Kind.FREEZE_ACTOR] * 2,
    *[Kind.FREEZE_PREDICTOR, Kind.KILL_MAIN, Kind.KILL_IN_SAVE],
]


def draw_faults(count: int, seed: int) -> list[Fault]:
    dice = random.Random(seed)
    kinds = list(islice(cycle(_DECK), count))
    dice.shuffle(kinds)
    return [
        Fault(kind, dice.uniform(0, _LONGEST_DELAY_S), dice.random() < _OVERLAPPING, dice.randrange(2**16))
        for kind in kinds
    ]
