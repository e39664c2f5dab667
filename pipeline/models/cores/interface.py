"""The interface of a memory core."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from pipeline.transport.caches import Cache


class Core(nn.Module, ABC):
    """The recurrent part of a network. Its state is a flat float32 vector, which is zeros at an episode's start."""

    output_size: int
    state_size: int
    prefers_spare_rows = False  # whether `unroll_with_spare_rows` is the faster unroll

    @abstractmethod
    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Take one step: [B, input size] and [B, state_size] -> [B, output_size] and the next state."""

    def unroll(
        self,
        x: Tensor,  # [T, B, input size]
        state: Tensor,  # [B, state_size], from before row 0
        first: Tensor,  # [T, B] bool: the state is zeroed before this row
    ) -> Tensor:  # [T, B, output_size]
        """Take T steps. A subclass may do the same faster."""
        outputs = []
        for inputs, reset in zip(x, first, strict=True):
            output, state = self(inputs, state.masked_fill(reset[:, None], 0))
            outputs.append(output)
        return torch.stack(outputs)

    def unroll_with_spare_rows(self, x: Tensor, state: Tensor, first: Tensor) -> Tensor:
        """Unroll a sequence in which the output of each row just before a reset is not used, and may be anything."""
        return self.unroll(x, state, first)

    def caches(self) -> list[Cache]:
        """Return the parts of the state in which a step changes one entry."""
        return []

    def update(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Take one step as `forward` does, but cut each cache of the next state down to its newest entry."""
        return self(x, state)

    def state_parts(self) -> dict[str, int]:
        """Return the widths of the parts of the state, in order, under the names that an export gives them."""
        return {"state": self.state_size} if self.state_size else {}
