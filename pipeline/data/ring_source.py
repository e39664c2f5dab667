"""The batch source that takes finished rollouts from the rings, in the order they came."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.data.ring_reader import RingReader
from pipeline.data.round_buffer import RoundBuffer
from pipeline.data.source import BatchSource, Round
from pipeline.transport.ring import Ring

_ACTION_LOG_BYTES = 32e6  # over all rings


@dataclass
class _WaitingRollout:
    reader: RingReader
    number: int
    taken: list[int]  # how many of each role's agents

    @property
    def is_used_up(self) -> bool:
        return self.taken == [len(section.agents) for section in self.reader.ring.sections]


class RingSource(BatchSource[Round]):
    """Makes rounds of finished rollouts. It may split one, so any number of agents fits any batch size.

    Each role takes rounds of its own size from the same rollouts. The next is that of the role whose round ends in
    the earliest game. So the roles' order is the same on every rank, and no role gets far behind another.
    """

    def __init__(
        self, rings: list[Ring], buffers: Sequence[RoundBuffer], action_log_bytes: float = _ACTION_LOG_BYTES
    ) -> None:
        """`buffers` has one for each section of a ring."""
        self._buffers = buffers
        self._action_log_bytes = action_log_bytes
        self._waiting: list[deque[_WaitingRollout]] = [deque() for _ in buffers]
        self._available = [0 for _ in buffers]  # sequences
        self._gathered = [0 for _ in buffers]  # rounds
        envs = len(rings[0].columns.envs)
        seats = [len(section.agents) // envs for section in rings[0].sections]
        # Times a common factor, which keeps them whole.
        self._games_per_round = [
            buffer.sequences * math.lcm(*seats) // own for buffer, own in zip(buffers, seats, strict=True)
        ]
        self._used_up: list[RingReader] = []  # one entry for each rollout that the round in training has finished
        self.use(rings)

    def use(self, rings: list[Ring]) -> None:
        """Read from these rings. What has arrived from any earlier ones is still trained on."""
        self.readers = [RingReader(ring, self._action_log_bytes / len(rings)) for ring in rings]

    def open(self) -> None:
        """Let the actors begin."""
        for reader in self.readers:
            reader.grant(reader.ring.layout.rollouts)

    def at_rest(self) -> bool:
        """Return whether every actor has got as far as it can before the next round is trained on."""
        self.collect()
        return all(reader.arrived == reader.granted for reader in self.readers)

    def take(self) -> Round | None:
        gathered = self._gather()
        if gathered is None:
            return None
        round_, used_up = gathered
        self._used_up += used_up
        return round_

    def release(self) -> None:
        """Give used rollouts back. To do so right after copying them would add a round of lag."""
        for reader in self._used_up:
            reader.grant(1)
        self._used_up.clear()

    def look_ahead(self) -> None:
        """Do nothing, since a CPU leaves this thread no time for it."""

    def collect(self) -> None:
        """Queue every rollout that has been finished."""
        # One from each ring in turn, so that older rollouts come before newer ones.
        while ready := [reader for reader in self.readers if reader.receive()]:
            for reader in ready:
                reader.forget_before(reader.arrived)
                self._queue(reader, reader.arrived - 1, [0 for _ in self._buffers])

    def _queue(self, reader: RingReader, rollout: int, taken: list[int]) -> None:
        waiting = _WaitingRollout(reader, rollout, taken)
        for role, section in enumerate(reader.ring.sections):
            if taken[role] < len(section.agents):
                self._waiting[role].append(waiting)
                self._available[role] += len(section.agents) - taken[role]

    def _gather(self) -> tuple[Round, list[RingReader]] | None:
        """Fill the next buffer if there is enough. Returns its round, and the readers of the rollouts it used up."""
        self.collect()
        ends = [(rounds + 1) * games for rounds, games in zip(self._gathered, self._games_per_round, strict=True)]
        role = ends.index(min(ends))
        buffer = self._buffers[role]
        if self._available[role] < buffer.sequences:
            return None
        self._available[role] -= buffer.sequences
        self._gathered[role] += 1
        used_up = []
        filled = 0
        while filled < buffer.sequences:
            rollout = self._waiting[role][0]
            section = rollout.reader.ring.sections[role]
            start = rollout.taken[role]
            count = min(len(section.agents) - start, buffer.sequences - filled)
            buffer.copy_from(section, rollout.number, slice(start, start + count), slice(filled, filled + count))
            rollout.taken[role] += count
            filled += count
            if rollout.taken[role] == len(section.agents):
                self._waiting[role].popleft()
                if rollout.is_used_up:
                    used_up.append(rollout.reader)
        return buffer.as_round(role), used_up
