"""The feed of deterministic mode: agents in order, and rollouts let go only when their weights are ready."""

from collections.abc import Callable

from pipeline.actor.action_log import ResumePoint
from pipeline.data.ring_source import RingSource
from pipeline.determinism.timetable import Lockstep
from pipeline.transport.ring import Ring


class LockstepSource(RingSource):
    def __init__(
        self,
        rings: list[Ring],
        log_keys: list[str],
        pinned: bool,
        lockstep: Lockstep,
        shelve: Callable[[int], None],  # puts the learner's weights on the shelf of that number
    ) -> None:
        super().__init__(rings, lockstep.sequences, log_keys, pinned, journal_bytes=float("inf"))
        self._lockstep, self._shelve = lockstep, shelve
        self.rounds = 0  # trained on

    def open(self, rounds: int = 0, boundary: ResumePoint | None = None) -> None:
        """`boundary` is of all ranks' agents."""
        self.rounds = rounds
        rollout, self._trained_agents = self._lockstep.position(rounds)
        self._next = rollout * len(self.lanes)  # rollouts are queued by number, and then by ring
        for lane in self.lanes:
            lane.arrived = lane.granted = rollout
            if boundary:
                lane.journal.start_from(rollout, boundary.of(lane.ring.agents))
            lane.grant(self.frontier - rollout)

    @property
    def frontier(self) -> int:
        return self._lockstep.frontier(self.rounds)

    def boundary(self) -> ResumePoint:
        """At the first rollout that is not wholly trained on."""
        return ResumePoint.join([lane.journal.boundary(self._lockstep.position(self.rounds)[0]) for lane in self.lanes])

    def release(self) -> None:
        before, self.rounds = self.frontier, self.rounds + 1
        self._used_up.clear()
        if self.frontier > before:
            self._shelve(self._lockstep.shelf_of(before))
            for lane in self.lanes:
                lane.grant(self.frontier - before)
                lane.journal.forget_before(self._lockstep.position(self.rounds)[0])

    def collect(self) -> None:
        for lane in self.lanes:
            while lane.receive():
                pass
        while True:
            rollout, place = divmod(self._next, len(self.lanes))
            if (lane := self.lanes[place]).arrived <= rollout:
                return
            # A resumed run collects its first rollout again, though some agents' parts were trained on before.
            skipped = min(self._trained_agents, len(lane.ring.agents))
            self._trained_agents -= skipped
            if skipped < len(lane.ring.agents):
                self._queue(lane, rollout, skipped)
            self._next += 1
