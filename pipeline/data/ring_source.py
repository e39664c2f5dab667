"""Taking finished rollouts from the rings, in the order they came, a fixed number of sequences at a time."""

from collections import deque
from dataclasses import dataclass

import numpy as np
import torch

from pipeline.actor.action_log import ActionLog
from pipeline.data.batch import ROW_FIELDS, Batch
from pipeline.runs.episodes import Episodes
from pipeline.transport.ring import Ring, RingShape

_EPISODE_FIELDS = ["episode_return", "episode_length", "episode_log"]
_BATTLE_FIELDS = ["opponent", "outcome"]


def empty_batch(shape: RingShape, sequences: int, pinned: bool) -> Batch:
    def tensor(array: np.ndarray) -> torch.Tensor:
        # Cloned for torch's fixed alignment: numpy's varies, and can change the last bits of a product.
        return torch.from_numpy(array).pin_memory() if pinned else torch.from_numpy(array).clone()

    return Batch(
        observations=[tensor(_empty_rows(shape, sequences, name)) for name in shape.observation_names],
        initial_state=tensor(np.zeros((sequences, shape.state_size), np.float32)),
        **{name: tensor(_empty_rows(shape, sequences, name)) for name in ROW_FIELDS},
    )


def _empty_rows(shape: RingShape, sequences: int, field: str) -> np.ndarray:
    size, dtype = shape.row_fields()[field]
    return np.zeros((shape.steps, sequences, *size), dtype)


@dataclass
class RingReader:
    """The learner's end of one ring. The counts are of rollouts."""

    ring: Ring
    journal: ActionLog
    arrived: int = 0
    granted: int = 0  # that the actor has been allowed to begin

    def receive(self) -> bool:
        if not self.ring.filled.take():
            return False
        self.journal.add(self.arrived)
        self.arrived += 1
        return True

    def grant(self, rollouts: int) -> None:
        self.granted += rollouts
        for _ in range(rollouts):
            self.ring.free.send()

    def reopen(self) -> None:
        """For a new actor, which begins the unfinished rollout again."""
        self.ring.free.clear()
        granted, self.granted = self.granted, self.arrived
        self.grant(granted - self.arrived)


@dataclass
class _Rollout:
    lane: RingReader
    index: int
    taken: int  # of its agents


class RingSource:
    """A rollout may be split between rounds, so any number of agents fits any batch size."""

    def __init__(
        self, rings: list[Ring], sequences: int, log_keys: list[str], pinned: bool, journal_bytes: float = 32e6
    ) -> None:
        self._journal_bytes = journal_bytes
        self.use(rings)
        self._sequences, self._log_keys = sequences, log_keys
        self._waiting: deque[_Rollout] = deque()
        self._available = 0
        self._used_up: list[RingReader] = []
        shape = rings[0].shape
        self._steps = shape.steps
        self._batch = batch = empty_batch(shape, sequences, pinned)
        self._rows = {
            **{name: leaf.numpy() for name, leaf in zip(shape.observation_names, batch.observations, strict=True)},
            **{name: getattr(batch, name).numpy() for name in ROW_FIELDS},
            **{name: _empty_rows(shape, sequences, name) for name in _EPISODE_FIELDS},
            **{name: _empty_rows(shape, sequences, name) for name in _BATTLE_FIELDS if shape.opponents},
        }
        self._states = self._batch.initial_state.numpy()
        self._agents = np.zeros(sequences, np.int64)

    def use(self, rings: list[Ring]) -> None:
        """What has arrived from any earlier rings is still trained on."""
        self.lanes = [RingReader(ring, ActionLog(ring, self._journal_bytes / len(rings))) for ring in rings]

    def at_rest(self) -> bool:
        """Whether every actor has got as far as it can before the next round is trained on."""
        self.collect()
        return all(lane.arrived == lane.granted for lane in self.lanes)

    def open(self) -> None:
        """Let the actors begin."""
        for lane in self.lanes:
            lane.grant(lane.ring.shape.rollouts)

    def take(self) -> tuple[Batch, Episodes] | None:
        """The next round, or None if it is not all there yet. The batch is overwritten by the next call."""
        self.collect()
        if self._available < self._sequences:
            return None
        self._available -= self._sequences
        filled = 0
        while filled < self._sequences:
            filled += self._copy(self._waiting[0], filled)
        return self._batch, self._episodes()

    def look_ahead(self) -> None:
        """Called during each update. Only a GPU leaves this thread free then."""

    def release(self) -> None:
        """Give used rollouts back. Called after training and not after copying, which would add a round of lag."""
        for lane in self._used_up:
            lane.grant(1)
        self._used_up.clear()

    def collect(self) -> None:
        # One from each ring in turn, so that older rollouts come before newer ones.
        while ready := [lane for lane in self.lanes if lane.receive()]:
            for lane in ready:
                lane.journal.forget_before(lane.arrived)
                self._queue(lane, lane.arrived - 1)

    def _queue(self, lane: RingReader, rollout: int, taken: int = 0) -> None:
        self._waiting.append(_Rollout(lane, rollout % lane.ring.shape.rollouts, taken))
        self._available += len(lane.ring.agents) - taken

    def _copy(self, rollout: _Rollout, start: int) -> int:
        ring = rollout.lane.ring
        count = min(len(ring.agents) - rollout.taken, self._sequences - start)
        source, target = slice(rollout.taken, rollout.taken + count), slice(start, start + count)
        for name, rows in self._rows.items():
            rows[:, target] = ring.arrays[name][rollout.index, : self._steps, source]
        self._states[target] = ring.arrays["initial_state"][rollout.index, source]
        self._agents[target] = ring.agents[source]
        rollout.taken += count
        if rollout.taken == len(ring.agents):
            self._used_up.append(self._waiting.popleft().lane)
        return count

    def _episodes(self) -> Episodes:
        ended = self._rows["ended"].nonzero()
        returns, lengths, cells = (self._rows[name][ended] for name in _EPISODE_FIELDS)
        logs = {key: [cell.decode() for cell in cells[:, i]] for i, key in enumerate(self._log_keys)}
        battles = [self._rows[name][ended].tolist() for name in _BATTLE_FIELDS if name in self._rows]
        return Episodes(self._agents[ended[1]].tolist(), returns.tolist(), lengths.tolist(), logs, *battles)
