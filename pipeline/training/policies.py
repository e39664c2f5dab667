"""All policies of a run: one for each role, or one for all agents."""

from collections.abc import Iterator, Sequence

from pipeline.data.ring_source import RingSource
from pipeline.data.source import Round
from pipeline.training.live_settings import LiveSettings
from pipeline.training.policy_runtime import PolicyRuntime


class Policies:
    """The policies, in the order of the rings' sections, and the source of their rounds."""

    def __init__(
        self, runtimes: Sequence[PolicyRuntime], source: RingSource, settings: LiveSettings, lead: str | None
    ) -> None:
        self._runtimes = runtimes
        self.source = source
        self._settings = settings
        self.lead = next(each for each in runtimes if each.role == lead)  # whose return is the run's
        for each in runtimes:
            each.algorithm.before_device_wait = source.look_ahead

    def __iter__(self) -> Iterator[PolicyRuntime]:
        return iter(self._runtimes)

    def __getitem__(self, place: int) -> PolicyRuntime:
        return self._runtimes[place]

    @property
    def reported_roles(self) -> list[str]:
        """The roles' names if there are several, which are then reported apart, and otherwise none."""
        return [str(each.role) for each in self._runtimes] if len(self._runtimes) > 1 else []

    @property
    def steps(self) -> int:
        return max(each.progress.steps for each in self._runtimes)

    @property
    def updates(self) -> int:
        return sum(each.progress.updates for each in self._runtimes)

    def prepare(self, round_: Round, seconds: float) -> PolicyRuntime:
        """Return the policy that a round is for, with the run's steps, clock and live settings."""
        policy = self._runtimes[round_.policy]
        policy.progress.steps = self.steps
        policy.progress.seconds = seconds
        policy.follow(self._settings)
        return policy

    def publish(self) -> None:
        """Try again for any predictor that was reading when the weights were last offered."""
        for each in self._runtimes:
            each.publisher.publish()
