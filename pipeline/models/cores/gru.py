"""Stacked GRUs (Cho et al., 2014)."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from pipeline.models.cores.interface import Core
from pipeline.models.cores.widths import layer_widths
from pipeline.models.layers import initialize_recurrent, join


class GRUStack(Core):
    """GRUs whose state is each layer's h."""

    def __init__(self, input_size: int, widths: Sequence[int] = (256,)) -> None:
        super().__init__()
        self._widths = layer_widths(widths)
        self.cells = nn.ModuleList(nn.GRUCell(inputs, width) for inputs, width in pairwise([input_size, *self._widths]))
        self.output_size = self._widths[-1]
        self.state_size = sum(self._widths)
        initialize_recurrent(self)

    def state_parts(self) -> dict[str, int]:
        return {f"h{layer}": width for layer, width in enumerate(self._widths)}

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        next_parts = []
        for cell, h in zip(self.cells, state.split(self._widths, dim=1), strict=True):
            x = cell(x, h)
            next_parts.append(x)
        return x, join(next_parts)

    def unroll(self, x: Tensor, state: Tensor, first: Tensor) -> Tensor:
        kept = (~first)[..., None].to(x.dtype)  # [T, B, 1]
        for cell, h in zip(self.cells, state.split(self._widths, dim=1), strict=True):
            assert isinstance(cell, nn.GRUCell)
            x = _unroll_layer(cell, x, h, kept)
        return x


def _unroll_layer(cell: nn.GRUCell, x: Tensor, h: Tensor, kept: Tensor) -> Tensor:
    """Run one layer over [T, B, inputs]. The inputs' share of all T steps is one matrix product."""
    sizes = [2 * cell.hidden_size, cell.hidden_size]  # torch's order is reset, update, candidate
    gate_inputs, candidate_inputs = linear(x, cell.weight_ih, cell.bias_ih).split(sizes, dim=-1)
    outputs = []
    for gate_input, candidate_input, keep in zip(gate_inputs, candidate_inputs, kept, strict=True):
        h = h * keep
        gate_hidden, candidate_hidden = linear(h, cell.weight_hh, cell.bias_hh).split(sizes, dim=-1)
        reset, update = (gate_input + gate_hidden).sigmoid().chunk(2, dim=-1)
        candidate = torch.addcmul(candidate_input, reset, candidate_hidden).tanh()
        h = torch.addcmul(candidate, update, h - candidate)
        outputs.append(h)
    return torch.stack(outputs)
