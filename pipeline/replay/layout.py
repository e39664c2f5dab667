"""The tables of a replay buffer, and refusing one that does not fit in memory."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.envs.spaces import Leaf
from pipeline.errors import ConfigError
from pipeline.models.layout import observation_field
from pipeline.replay.table import entry_bytes
from pipeline.transport.blocks import Layout

ROWS = "rows"
STARTS = "starts"  # the rows at which a sample may begin, with the state from before each
MOST_ROWS_PER_STEP = 3  # the step, its final observation, and the spare row that ends an episode

_SPARE_ROOM = 1.1  # for the rows that episodes' ends take
_SHARE_OF_MEMORY = 0.75  # the rest is for the networks, the environments and torch itself
_PRIORITY_BYTES = 9  # a leaf of the tree, and its share of the nodes above
_GIB = 2**30
_FLOAT = np.dtype(np.float32)
_LONG = np.dtype(np.int64)
_BOOL = np.dtype(np.bool_)


@dataclass(frozen=True)
class ReplayLayout:
    """All that the size of a buffer depends on."""

    steps: int  # algo.replay_size
    rollout: int
    sequences_per_round: int
    leaves: list[Leaf]  # of the observation
    stack_axes: dict[int, int]  # for each leaf that is a stack of frames, by its place: the stack's axis
    mask_size: int
    action_size: int
    state_size: int

    def tables(self) -> dict[str, tuple[int, Layout]]:
        """Return each table's capacity and fields. A stacked leaf has a table of frames, under its own name."""
        sequences = math.ceil(_SPARE_ROOM * self.steps / self.rollout)
        round_steps = self.sequences_per_round * self.rollout
        rows = sequences * (self.rollout + 1)
        fields = {
            "mask": ((self.mask_size,), _BOOL),
            "action": ((self.action_size,), _FLOAT),
            **dict.fromkeys(("reward", "bonus"), ((), _FLOAT)),
            **dict.fromkeys(("valid", "first", "terminated", "ended"), ((), _BOOL)),
            "successor": ((), _LONG),  # the position of the agent's next row, or while there is none, its own
        }
        # Each table has room for one more round of the shortest episodes, so the newest round always fits.
        tables: dict[str, tuple[int, Layout]] = {}
        for place, leaf in enumerate(self.leaves):
            name = observation_field(place)
            fields[name] = leaf.shape, leaf.dtype
            if place in self.stack_axes:
                frame = list(leaf.shape)
                depth = frame.pop(self.stack_axes[place])
                fields[name] = (), _LONG  # the position of its newest frame
                frames = rows + sequences * (depth - 1) + 2 * round_steps * depth
                tables[name] = frames, {"frame": (tuple(frame), leaf.dtype)}
        tables[ROWS] = rows + MOST_ROWS_PER_STEP * round_steps, fields
        starts = sequences + self.sequences_per_round if self.state_size else self.steps + round_steps
        tables[STARTS] = starts, {"row": ((), _LONG), "state": ((self.state_size,), _FLOAT)}
        return tables

    def size_in_bytes(self) -> int:
        tables = self.tables()
        priorities = tables[STARTS][0] * _PRIORITY_BYTES
        return priorities + sum(capacity * entry_bytes(fields) for capacity, fields in tables.values())


def require_replay_fits(layout: ReplayLayout, memory: int) -> None:
    """Raise `ConfigError`, with the size that would fit, if the buffer needs too much of a rank's `memory` bytes."""
    allowed = _SHARE_OF_MEMORY * memory
    needed = layout.size_in_bytes()
    if needed <= allowed:
        return
    sizes = range(1, min(layout.steps, memory))
    fitting = bisect_right(sizes, allowed, key=lambda steps: replace(layout, steps=steps).size_in_bytes())
    rounded = int(str(fitting)[:2].ljust(len(str(fitting)), "0"))
    cure = f"Use algo.replay_size={rounded} or less" if fitting else "Lower algo.batch_size and algo.replay_size"
    raise ConfigError(
        f"algo.replay_size={layout.steps} needs {needed / _GIB:,.1f} GiB. The job has {memory / _GIB:,.1f} GiB of "
        f"memory for each rank, of which replay may take {_SHARE_OF_MEMORY:.0%}. {cure}, or ask for more memory."
    )


def require_all_fit(layouts: Sequence[ReplayLayout], memory: int) -> None:
    """Raise `ConfigError` if the buffers of a run's roles together need too much of a rank's `memory` bytes."""
    allowed = _SHARE_OF_MEMORY * memory
    needed = sum(layout.size_in_bytes() for layout in layouts)
    if needed > allowed:
        raise ConfigError(
            f"The replay buffers of {len(layouts)} roles need {needed / _GIB:,.1f} GiB together. The job has "
            f"{memory / _GIB:,.1f} GiB of memory for each rank, of which replay may take {_SHARE_OF_MEMORY:.0%}. Lower "
            f"each algo.replay_size to under {math.floor(100 * allowed / needed)}% of its value, or ask for more."
        )
