"""The interface of a source of training data."""

from typing import NamedTuple, Protocol, TypeVar

from pipeline.data.batch import Batch
from pipeline.data.episodes import Episodes

Data = TypeVar("Data", covariant=True)


class Round(NamedTuple):
    """The data that one turn of the training loop takes."""

    batch: Batch
    episodes: Episodes  # those that ended in it
    steps: int  # environment steps that no earlier round had
    policy: int = 0  # the place of the policy that it is for, which is that of its section in a ring


class BatchSource(Protocol[Data]):
    """Where training data comes from: rounds from the rings, or samples from replay. No method blocks."""

    def take(self) -> Data | None:
        """Return the next data, or None if it is not all there yet. A later call may overwrite its tensors."""

    def release(self) -> None:
        """Note that the last data has been trained on."""

    def look_ahead(self) -> None:
        """Prepare the next data, if that is worth doing while the learner waits for its device."""
