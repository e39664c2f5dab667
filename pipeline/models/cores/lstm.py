"""Stacked LSTMs."""

import warnings
from itertools import pairwise

import torch
from torch import Tensor, nn

from pipeline.models.cores.interface import Core
from pipeline.models.kernels import LSTMCell
from pipeline.models.layers import initialize_recurrent

_SHUT = -1e30  # no input outweighs it, so the gate's sigmoid is exactly zero

# cuDNN warns because `unroll_with_spare_rows` joins a column to the weights on every call. The copy is small.
warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk", module=__name__)


class LSTMStack(Core):
    """LSTMs whose state is c and then h, layer by layer. With no layers, the input passes through."""

    def __init__(self, input_size: int, widths: list[int]) -> None:
        super().__init__()
        self.cells = nn.ModuleList(LSTMCell(inputs, width) for inputs, width in pairwise([input_size, *widths]))
        self.output_size = widths[-1] if widths else input_size
        self.state_size = 2 * sum(widths)
        self.prefers_spare_rows = bool(widths)
        self._widths = list(widths)
        self._part_sizes = list(lstm_state_parts(widths).values())
        initialize_recurrent(self)

    def state_parts(self) -> dict[str, int]:
        return lstm_state_parts(self._widths)

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        if not self._widths:
            return x, state
        parts = state.split(self._part_sizes, dim=1)
        next_parts = []
        for cell, c, h in zip(self.cells, parts[::2], parts[1::2], strict=True):
            x, next_c = cell(x, (h, c))
            next_parts += [next_c, x]
        return x, torch.cat(next_parts, dim=1)

    def unroll(self, x: Tensor, state: Tensor, first: Tensor) -> Tensor:
        return super().unroll(x, state, first) if self._widths else x

    def unroll_with_spare_rows(self, x: Tensor, state: Tensor, first: Tensor) -> Tensor:
        """Make one library call per layer, with exact resets and static shapes.

        The spare row gets a flag as one more input, which shuts the input and forget gates. So c and h leave
        that row as zeros, and no gradient crosses it.
        """
        if not self._widths:
            return x
        state = state * ~first[0, :, None]
        flags = torch.cat([first[1:], torch.zeros_like(first[:1])])[..., None].to(x.dtype)  # [T, B, 1]
        parts = [part[None].contiguous() for part in state.split(self._part_sizes, dim=1)]
        for cell, c, h in zip(self.cells, parts[::2], parts[1::2], strict=True):
            assert isinstance(cell, LSTMCell)
            flag_weights = x.new_zeros(4 * cell.hidden_size, 1)
            flag_weights[: 2 * cell.hidden_size] = _SHUT  # torch's order is input, forget, cell, output
            weights = [torch.cat([cell.weight_ih, flag_weights], 1), cell.weight_hh, cell.bias_ih, cell.bias_hh]
            x, _, _ = torch.lstm(
                torch.cat([x, flags], dim=-1),
                (h, c),
                weights,
                has_biases=True,
                num_layers=1,
                dropout=0.0,
                train=True,
                bidirectional=False,
                batch_first=False,
            )
        return x


def lstm_state_parts(widths: list[int]) -> dict[str, int]:
    return {f"{part}{layer}": width for layer, width in enumerate(widths) for part in ("c", "h")}
