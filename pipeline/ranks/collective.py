"""The ranks of a run, as each of them sees the others. A run that no launcher has multiplied is a team of one."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from torch import Tensor

T = TypeVar("T")


class Collective:
    """Every rank must make the same calls in the same order."""

    rank, size, local_rank = 0, 1, 0
    is_broken = False  # a rank is lost or out of step, so nothing more can be exchanged

    def gather(self, value: T) -> list[T]:
        """Every rank's value, on every rank."""
        return [value]

    def all_reduce(self, tensor: "Tensor") -> None:
        """Replace it by its sum over the ranks."""

    def broadcast(self, tensor: "Tensor") -> None:
        """Replace it by rank 0's."""

    @contextmanager
    def in_step(self) -> Iterator[None]:
        """For work with exchanges in it: a rank that leaves it early would answer the wrong one."""
        try:
            yield
        except BaseException:
            self.is_broken = self.size > 1
            raise
