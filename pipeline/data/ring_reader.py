"""The learner's end of one ring."""

from pipeline.actor.action_log import action_log_for
from pipeline.transport.ring import Ring


class RingReader:
    """Counts the rollouts of a ring, and lets its actor begin more."""

    def __init__(self, ring: Ring, action_log_bytes: float) -> None:
        self.ring = ring
        self.action_log = action_log_for(ring, action_log_bytes)
        self.arrived = 0  # rollouts that the actor has finished
        self.granted = 0  # rollouts that it has been allowed to begin

    def receive(self) -> bool:
        """Take note of the next finished rollout, and return False if there is none."""
        if not self.ring.filled.take():
            return False
        self.action_log.add(self.arrived)
        self.arrived += 1
        return True

    def grant(self, rollouts: int) -> None:
        self.granted += rollouts
        for _ in range(rollouts):
            self.ring.free.send()

    def reopen(self) -> None:
        """Make the tokens right for a new actor, which begins the unfinished rollout again."""
        self.ring.free.clear()
        outstanding = self.granted - self.arrived
        self.granted = self.arrived
        self.grant(outstanding)
