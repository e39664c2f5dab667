"""The batch source that takes finished rollouts from the rings, in the order they came."""

from collections import deque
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
    taken: int  # of its agents


class RingSource(BatchSource[Round]):
    """Makes rounds of finished rollouts. It may split one, so any number of agents fits any batch size."""

    def __init__(self, rings: list[Ring], buffer: RoundBuffer, action_log_bytes: float = _ACTION_LOG_BYTES) -> None:
        self._buffer = buffer
        self._action_log_bytes = action_log_bytes
        self._waiting: deque[_WaitingRollout] = deque()
        self._available = 0  # sequences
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
                reader.action_log.forget_before(reader.arrived)
                self._queue(reader, reader.arrived - 1)

    def _queue(self, reader: RingReader, rollout: int, taken: int = 0) -> None:
        self._waiting.append(_WaitingRollout(reader, rollout, taken))
        self._available += len(reader.ring.agents) - taken

    def _gather(self) -> tuple[Round, list[RingReader]] | None:
        """Fill the buffer if there is enough. Returns its round, and the readers of the rollouts that it used up."""
        self.collect()
        wanted = self._buffer.sequences
        if self._available < wanted:
            return None
        self._available -= wanted
        used_up = []
        filled = 0
        while filled < wanted:
            rollout = self._waiting[0]
            ring = rollout.reader.ring
            count = min(len(ring.agents) - rollout.taken, wanted - filled)
            columns = slice(rollout.taken, rollout.taken + count)
            self._buffer.copy_from(ring, rollout.number, columns, slice(filled, filled + count))
            rollout.taken += count
            filled += count
            if rollout.taken == len(ring.agents):
                used_up.append(self._waiting.popleft().reader)
        return self._buffer.as_round(), used_up
