"""The operations that the ranks of a run make together."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    import torch
    from torch import Tensor

T = TypeVar("T")


class Collective:
    """The collective of a single rank. Where there are several, each must make the same calls in the same order."""

    rank = 0
    size = 1
    local_rank = 0
    is_broken = False  # a rank is lost or out of step, so nothing more can be exchanged

    def use_device(self, device: "torch.device") -> None:
        """Get ready to exchange tensors that are on this rank's device."""

    def gather(self, value: T) -> list[T]:
        """Return every rank's value, on every rank."""
        return [value]

    def all_reduce(self, tensor: "Tensor") -> None:
        """Replace the tensor by its sum over the ranks."""

    def broadcast(self, tensor: "Tensor") -> None:
        """Replace the tensor by rank 0's."""

    @contextmanager
    def in_step(self) -> Iterator[None]:
        """Surround work with exchanges in it. A rank that leaves that work early would answer the wrong exchange."""
        try:
            yield
        except BaseException:
            self.is_broken = self.size > 1
            raise
