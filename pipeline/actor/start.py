"""Where a group of environments takes up its work."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from pipeline.envs.calls import PastCall

if TYPE_CHECKING:
    from pipeline.actor.writer import RolloutWriter


@dataclass(frozen=True)
class Start:
    """A start at which every agent begins a new episode. A run's mode may give a subclass instead."""

    rollout: int  # the first one to write
    calls: list[PastCall]  # what callbacks did to the environments that these replace

    # Whether the prediction for a rollout's last row may also serve as that for the next rollout's first.
    reuses_last_prediction: ClassVar[bool] = True

    def begin(self, writer: "RolloutWriter") -> None:
        """Bring the writer's environments to the observations of its first row."""
        if self.calls:
            writer.envs.warm_up()
        writer.envs.repeat(self.calls, exactly=False)
        writer.begin_new_episodes()

    def end_rollout(self, writer: "RolloutWriter", next_rollout: int) -> None:
        """Do whatever is due after a rollout's last step, before the learner is told of it."""
