"""Sequences of rows, as tensors."""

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

    def to(self, device: torch.device) -> Self:
        def move(tensor: Tensor) -> Tensor:
            return tensor.to(device, non_blocking=True)

        return type(self)(
            observations=[move(leaf) for leaf in self.observations],
            initial_state=move(self.initial_state),
            **{name: move(getattr(self, name)) for name in ROW_FIELDS},
        )

    def select(self, sequences: Tensor) -> Self:
        return type(self)(
            observations=[leaf.index_select(1, sequences) for leaf in self.observations],
            initial_state=self.initial_state.index_select(0, sequences),
            **{name: getattr(self, name).index_select(1, sequences) for name in ROW_FIELDS},
        )


ROW_FIELDS = [field.name for field in fields(Batch) if field.name not in ("observations", "initial_state")]
