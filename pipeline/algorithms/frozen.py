"""The algorithm of a role that acts and is not trained."""

from collections.abc import Iterator

from pipeline.algorithms.interface import Algorithm, Progress, Update
from pipeline.data.batch import Batch


class Frozen(Algorithm):
    """Takes no gradient step, and leaves the normalisers as they are."""

    supports_ranks = True

    def train(self, batch: Batch, progress: Progress) -> Iterator[Update]:
        return iter(())
