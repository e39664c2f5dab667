"""The start of a group in a deterministic run, at which every episode goes on from the step that it had reached."""

from dataclasses import dataclass

from pipeline.actor.resume_point import ResumePoint
from pipeline.actor.start import Start
from pipeline.actor.writer import RolloutWriter
from pipeline.envs.faults import Fault

_DIVERGED = (
    "played again from its seed, it gives another observation than it did. deterministic=true needs an environment "
    "that has not changed, and that keeps nothing from one episode to the next. If allow_changes has changed "
    "its settings, put them back, or start a new run with init_from."
)


@dataclass(frozen=True)
class ExactStart(Start):
    """A start from a `ResumePoint`. Each call is made again just before the rollout that it first came before."""

    points: list[ResumePoint]  # by section

    reuses_last_prediction = False  # it may be from the last generation's weights

    def begin(self, writer: RolloutWriter) -> None:
        if self.calls:
            writer.envs.warm_up()
        diverged = writer.restore(self.points, [past for past in self.calls if past.rollout < self.rollout])
        if diverged is not None:
            raise Fault(diverged, _DIVERGED)
        self._make_calls(writer, self.rollout)

    def end_rollout(self, writer: RolloutWriter, next_rollout: int) -> None:
        writer.store_checksums()
        self._make_calls(writer, next_rollout)

    def _make_calls(self, writer: RolloutWriter, rollout: int) -> None:
        writer.envs.repeat([past for past in self.calls if past.rollout == rollout], exactly=True)
