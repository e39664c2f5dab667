"""The replay buffer: segments in tables, with each agent's rows linked from one segment to the next."""

from collections import deque
from typing import NamedTuple

import numpy as np

from pipeline.models.layout import observation_field
from pipeline.replay.layout import ROWS, STARTS, ReplayLayout
from pipeline.replay.priorities import SumTree
from pipeline.replay.segments import FRAMES
from pipeline.replay.table import Table
from pipeline.transport.blocks import Arrays


class _Kept(NamedTuple):
    """A segment in the buffer."""

    steps: int
    entries: dict[str, int]  # by table


class _Tail(NamedTuple):
    """The row of an agent that its next rollout will follow."""

    row: int  # its number
    has_ended: bool


class ReplayBuffer:
    """Keeps the newest segments that fit.

    A sample of a model with a state starts where a rollout did. Without a state, it starts at any step.
    """

    def __init__(self, layout: ReplayLayout) -> None:
        self.layout = layout
        self._tables = {name: Table(*table) for name, table in layout.tables().items()}
        self.rows = self._tables[ROWS]
        self.starts = self._tables[STARTS]
        self.priorities = SumTree(self.starts.capacity)  # by the starts' positions
        self.steps = 0
        self._kept: deque[_Kept] = deque()
        self._tails: dict[int, _Tail] = {}  # by agent

    @property
    def is_full(self) -> bool:
        return self.rows.oldest > 0

    def add(self, segment: Arrays, priority: np.ndarray | float) -> None:
        """Add a segment, whose starts get that priority."""
        stacked = [observation_field(place) for place in self.layout.stack_axes]
        count = len(segment["valid"])
        start_rows = segment["first_row"] if self.layout.state_size else np.flatnonzero(segment["valid"])
        entries = {ROWS: count, STARTS: len(start_rows)} | {name: len(segment[FRAMES + name]) for name in stacked}
        kept = _Kept(int(segment["valid"].sum()), entries)
        self._make_room(kept)

        first_number = self.rows.total
        positions = self.rows.positions(first_number, count)
        last_rows = np.append(segment["first_row"][1:], count) - 1
        successors = np.roll(positions, -1)
        successors[last_rows] = positions[last_rows]
        fields = {name: segment.get(name, successors) for name in self.rows.columns}
        for name in stacked:
            fields[name] = self._tables[name].append({"frame": segment[FRAMES + name]})[segment[name]]
        self.rows.append(fields)
        self._link(segment, first_number, last_rows)
        states = segment["state"] if self.layout.state_size else np.zeros((len(start_rows), 0), np.float32)
        self.priorities.set(self.starts.append({"row": positions[start_rows], "state": states}), priority)
        self._kept.append(kept)
        self.steps += kept.steps

    def mark_gap(self) -> None:
        """Note that some segments are lost, so that no agent's next rows are taken to follow its last ones."""
        self._tails.clear()

    def follow(self, starts: np.ndarray, count: int) -> np.ndarray:
        """Return the positions of `count` rows from each start on, [count, B]. An agent's last row repeats."""
        successors = self.rows.columns["successor"]
        rows = [self.starts.columns["row"][starts]]
        for _ in range(count - 1):
            rows.append(successors[rows[-1]])
        return np.stack(rows)

    def observations(self, rows: np.ndarray) -> list[np.ndarray]:
        """Return each leaf of the observations at some positions."""
        leaves = []
        for place, leaf in enumerate(self.layout.leaves):
            name = observation_field(place)
            stored = self.rows.columns[name][rows]
            if place in self.layout.stack_axes:
                axis = self.layout.stack_axes[place]
                frames = self._tables[name]
                positions = (stored[..., None] + np.arange(1 - leaf.shape[axis], 1)) % frames.capacity
                stacks = frames.columns["frame"][positions]
                stored = np.ascontiguousarray(np.moveaxis(stacks, rows.ndim, rows.ndim + axis))
            leaves.append(stored)
        return leaves

    def _make_room(self, new: _Kept) -> None:
        def fits() -> bool:
            has_room = all(self._tables[name].has_room(count) for name, count in new.entries.items())
            return has_room and self.steps + new.steps <= self.layout.steps

        while self._kept and not fits():
            oldest = self._kept.popleft()
            self.priorities.set(self.starts.positions(self.starts.oldest, oldest.entries[STARTS]), 0.0)
            for name, count in oldest.entries.items():
                self._tables[name].drop_oldest(count)
            self.steps -= oldest.steps

    def _link(self, segment: Arrays, first_number: int, last_rows: np.ndarray) -> None:
        """Make each agent's first row the successor of its tail, and note its new tail."""
        capacity = self.rows.capacity
        successors = self.rows.columns["successor"]
        # An episode that goes on is linked from its last step, past the row that has stood in for the next one.
        goes_on = segment["valid"][last_rows - 1] & ~segment["ended"][last_rows - 1]
        for agent, first_row, last_row, is_open in zip(
            segment["agent"].tolist(), segment["first_row"].tolist(), last_rows.tolist(), goes_on.tolist(), strict=True
        ):
            tail = self._tails.get(agent)
            # An actor that is restarted begins new episodes, and leaves the open ones where they were.
            if tail and tail.row >= self.rows.oldest and tail.has_ended == segment["first"][first_row]:
                successors[tail.row % capacity] = (first_number + first_row) % capacity
            self._tails[agent] = _Tail(first_number + last_row - is_open, has_ended=not is_open)
