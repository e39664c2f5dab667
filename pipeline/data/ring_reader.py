"""The learner's end of one ring."""

from pipeline.actor.action_log import LiveEpisode, action_logs_for
from pipeline.transport.ring import Ring


class RingReader:
    """Counts the rollouts of a ring, and lets its actor begin more."""

    def __init__(self, ring: Ring, action_log_bytes: float) -> None:
        self.ring = ring
        self.action_logs = action_logs_for(ring, action_log_bytes)  # by section
        self.arrived = 0  # rollouts that the actor has finished
        self.granted = 0  # rollouts that it has been allowed to begin

    def receive(self) -> bool:
        """Take note of the next finished rollout, and return False if there is none."""
        if not self.ring.filled.take():
            return False
        for log in self.action_logs:
            log.add(self.arrived)
        self.arrived += 1
        return True

    def forget_before(self, rollout: int) -> None:
        for log in self.action_logs:
            log.forget_before(rollout)

    def live_episode(self, env: int) -> LiveEpisode:
        """Return the episode of an environment in whose step the actor ended, with the columns of every section."""
        episodes = [log.live_episode(env) for log in self.action_logs]
        is_whole = all(episode.actions is not None for episode in episodes)
        actions = [own for episode in episodes for own in episode.actions or ()]
        return episodes[0]._replace(actions=actions if is_whole else None)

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
