"""The batch source of deterministic mode."""

import math
import operator
from collections.abc import Sequence

import numpy as np

from pipeline.actor.resume_point import ResumePoint
from pipeline.data.ring_source import RingSource
from pipeline.data.round_buffer import RoundBuffer
from pipeline.determinism.timetable import Timetable
from pipeline.determinism.weight_versions import WeightVersions
from pipeline.transport.ring import Ring


class LockstepSource(RingSource):
    """Takes the agents in order, and lets a rollout begin only when its weights are ready."""

    def __init__(
        self,
        rings: list[Ring],
        buffers: Sequence[RoundBuffer],
        timetables: Sequence[Timetable],  # by role, like the buffers and the versions
        versions: Sequence[WeightVersions],
    ) -> None:
        super().__init__(rings, buffers, action_log_bytes=math.inf)
        self._timetables = timetables
        self._versions = versions
        self.rounds = [0 for _ in buffers]  # that each role has trained on

    def start_after(self, rounds: list[int], points: Sequence[ResumePoint] | None) -> None:
        """Set the counts of a run that has trained on so many rounds. `points` hold the agents of all ranks."""
        self.rounds = list(rounds)
        self._gathered = list(rounds)
        rollout = self._oldest_rollout
        # A resumed run collects its first rollouts again, though some agents' parts were trained on before.
        self._trained_agents = [
            own * timetable.sequences - rollout * len(timetable.agents)
            for own, timetable in zip(rounds, self._timetables, strict=True)
        ]
        self._next = rollout * len(self.readers)  # rollouts are queued by number, and then by ring
        for reader in self.readers:
            reader.arrived = rollout
            reader.granted = rollout
            for log, section, point in zip(reader.action_logs, reader.ring.sections, points or (), strict=False):
                columns = section.columns
                places = np.argsort(columns.by_env(), axis=None)
                log.start_from(rollout, point.take(columns.envs.start * columns.per_env + places))

    def open(self) -> None:
        for reader in self.readers:
            reader.grant(self.frontier - reader.granted)

    @property
    def frontier(self) -> int:
        return min(each.frontier(rounds) for each, rounds in zip(self._timetables, self.rounds, strict=True))

    def resume_points(self) -> list[ResumePoint]:
        """Return each role's agents at the first rollout that is not wholly trained on, game by game."""
        rollout = self._oldest_rollout
        by_ring = [
            [
                log.resume_point(rollout).take(section.columns.by_env().ravel())
                for log, section in zip(reader.action_logs, reader.ring.sections, strict=True)
            ]
            for reader in self.readers
        ]
        return [ResumePoint.join(parts) for parts in zip(*by_ring, strict=True)]

    def release(self) -> None:
        old_frontier = self.frontier
        self.rounds = list(self._gathered)
        self._used_up.clear()
        frontier = self.frontier
        if frontier > old_frontier:
            for versions in self._versions:
                versions.write(self._timetables[0].generation_of(old_frontier))
            for reader in self.readers:
                for values in reader.ring.shared.values():
                    values[np.arange(old_frontier, frontier) % reader.ring.layout.rollouts] = values[-1]
                reader.grant(frontier - old_frontier)
                reader.forget_before(self._oldest_rollout)

    def collect(self) -> None:
        for reader in self.readers:
            while reader.receive():
                pass
        while True:
            rollout, place = divmod(self._next, len(self.readers))
            reader = self.readers[place]
            if reader.arrived <= rollout:
                return
            widths = [len(section.agents) for section in reader.ring.sections]
            skipped = list(map(min, self._trained_agents, widths))
            self._trained_agents = list(map(operator.sub, self._trained_agents, skipped))
            self._queue(reader, rollout, skipped)
            self._next += 1

    @property
    def _oldest_rollout(self) -> int:
        """The first rollout that some role has not wholly trained on."""
        return min(each.position(rounds)[0] for each, rounds in zip(self._timetables, self.rounds, strict=True))
