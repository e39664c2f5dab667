"""Sequences of rows, as tensors."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Batch:
    """Each tensor is [T, B, ...], but for `initial_state`. `transport.ring` says what the fields mean."""

    observations: list[Tensor]  # one per leaf
    initial_state: Tensor  # [B, S]
    mask: Tensor  # its last axis is empty without action masks
    valid: Tensor
    first: Tensor
    action: Tensor
    log_prob: Tensor
    value: Tensor
    version: Tensor
    reward: Tensor
    terminated: Tensor
    ended: Tensor
    next_value: Tensor

    def tensors(self) -> list[Tensor]:
        return [*self.observations, self.initial_state, *(getattr(self, name) for name in ROW_FIELDS)]

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        return type(self)(
            observations=[change(leaf) for leaf in self.observations],
            initial_state=change(self.initial_state),
            **{name: change(getattr(self, name)) for name in ROW_FIELDS},
        )

    def to(self, device: torch.device) -> Self:
        return self if self.valid.device == device else self.map(lambda tensor: tensor.to(device, non_blocking=True))

    def load(self, source: Self) -> None:
        """Queued on the current stream, if either is on a GPU."""
        for own, other in zip(self.tensors(), source.tensors(), strict=True):
            own.copy_(other, non_blocking=True)

    def select(self, sequences: Tensor) -> Self:
        return type(self)(
            observations=[leaf.index_select(1, sequences) for leaf in self.observations],
            initial_state=self.initial_state.index_select(0, sequences),
            **{name: getattr(self, name).index_select(1, sequences) for name in ROW_FIELDS},
        )


ROW_FIELDS = [field.name for field in fields(Batch) if field.name not in ("observations", "initial_state")]
