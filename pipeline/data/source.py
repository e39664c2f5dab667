"""The interface of a source of training data."""

from typing import NamedTuple, Protocol

from pipeline.data.batch import Batch
from pipeline.data.episodes import Episodes


class Round(NamedTuple):
    """The data that one turn of the training loop takes."""

    batch: Batch
    episodes: Episodes  # those that ended in it
    steps: int  # environment steps that no earlier round had


class BatchSource(Protocol):
    """Where a policy's rounds come from. No method blocks."""

    def take(self) -> Round | None:
        """Return the next round, or None if it is not all there yet. A later call may overwrite its batch."""

    def release(self) -> None:
        """Note that the last round has been trained on."""

    def look_ahead(self) -> None:
        """Prepare the next round, if that is worth doing while the learner waits for its device."""
