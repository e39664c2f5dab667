"""The batch source of deterministic mode."""

import math

from pipeline.actor.resume_point import ResumePoint
from pipeline.data.ring_source import RingSource
from pipeline.data.round_buffer import RoundBuffer
from pipeline.determinism.timetable import Timetable
from pipeline.determinism.weight_versions import WeightVersions
from pipeline.transport.ring import Ring


class LockstepSource(RingSource):
    """Takes the agents in order, and lets a rollout begin only when its weights are ready."""

    def __init__(self, rings: list[Ring], buffer: RoundBuffer, timetable: Timetable, versions: WeightVersions) -> None:
        super().__init__(rings, buffer, action_log_bytes=math.inf)
        self._timetable = timetable
        self._versions = versions
        self.rounds = 0  # trained on

    def start_after(self, rounds: int, point: ResumePoint | None) -> None:
        """Set the counts of a run that has trained on so many rounds. `point` holds the agents of all ranks."""
        self.rounds = rounds
        rollout, self._trained_agents = self._timetable.position(rounds)
        self._next = rollout * len(self.readers)  # rollouts are queued by number, and then by ring
        for reader in self.readers:
            reader.arrived = rollout
            reader.granted = rollout
            if point:
                reader.action_log.start_from(rollout, point.of(reader.ring.agents))

    def open(self) -> None:
        for reader in self.readers:
            reader.grant(self.frontier - reader.granted)

    @property
    def frontier(self) -> int:
        return self._timetable.frontier(self.rounds)

    def resume_point(self) -> ResumePoint:
        """Return this rank's agents at the first rollout that is not wholly trained on."""
        rollout, _ = self._timetable.position(self.rounds)
        return ResumePoint.join([reader.action_log.resume_point(rollout) for reader in self.readers])

    def release(self) -> None:
        old_frontier = self.frontier
        self.rounds += 1
        self._used_up.clear()
        if self.frontier > old_frontier:
            self._versions.write(self._timetable.generation_of(old_frontier))
            rollout, _ = self._timetable.position(self.rounds)
            for reader in self.readers:
                reader.grant(self.frontier - old_frontier)
                reader.action_log.forget_before(rollout)

    def collect(self) -> None:
        for reader in self.readers:
            while reader.receive():
                pass
        while True:
            rollout, place = divmod(self._next, len(self.readers))
            reader = self.readers[place]
            if reader.arrived <= rollout:
                return
            # A resumed run collects its first rollout again, though some agents' parts were trained on before.
            skipped = min(self._trained_agents, len(reader.ring.agents))
            self._trained_agents -= skipped
            if skipped < len(reader.ring.agents):
                self._queue(reader, rollout, skipped)
            self._next += 1
