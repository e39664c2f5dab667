"""Stacked LSTMs. A state is [B, 2 * sum of widths]: c then h, layer by layer."""

import warnings
from itertools import pairwise

import torch
from torch import Tensor, nn

_SHUT = -1e30  # no input outweighs it, so the gate's sigmoid is exactly zero

# cuDNN says so because `_fused` joins a column to the weights on every call. The copy is small.
warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk", module=__name__)


class LSTMStack(nn.Module):
    def __init__(self, inputs: int, widths: list[int]) -> None:
        super().__init__()
        self.cells = nn.ModuleList(nn.LSTMCell(a, b) for a, b in pairwise([inputs, *widths]))
        self.outputs = [inputs, *widths][-1]
        self._sizes = [width for width in widths for _ in "ch"]
        for name, parameter in self.named_parameters():
            if "bias" in name:
                nn.init.zeros_(parameter)
            else:
                nn.init.orthogonal_(parameter)

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """One step: [B, inputs] -> [B, outputs], and the state after it."""
        if not self._sizes:
            return x, state
        parts = list(state.split(self._sizes, dim=1))
        for i, cell in enumerate(self.cells):
            x, c = cell(x, (parts[2 * i + 1], parts[2 * i]))
            parts[2 * i : 2 * i + 2] = c, x
        return x, torch.cat(parts, dim=1)

    def unroll(
        self,
        x: Tensor,  # [T, B, inputs]
        state: Tensor,  # [B, S], from before row 0
        first: Tensor,  # [T, B] bool, memory is reset before this row
        spare_rows: bool,
    ) -> Tensor:  # [T, B, outputs]
        """With `spare_rows`, a row that comes just before a reset is not valid, and its output is junk."""
        if not self._sizes:
            return x
        state = state * ~first[0, :, None]
        return self._fused(x, state, first) if spare_rows else self._stepwise(x, state, first)

    def _stepwise(self, x: Tensor, state: Tensor, first: Tensor) -> Tensor:
        outputs = []
        for x_t, first_t in zip(x, first, strict=True):
            output, state = self(x_t, state * ~first_t[:, None])
            outputs.append(output)
        return torch.stack(outputs)

    def _fused(self, x: Tensor, state: Tensor, first: Tensor) -> Tensor:
        """One library call per layer, with exact resets and static shapes.

        The spare row gets a flag as one more input, which shuts the input and forget gates. So c and h leave
        that row as zeros, and no gradient crosses it.
        """
        flags = torch.cat([first[1:], torch.zeros_like(first[:1])])[..., None].to(x.dtype)  # [T, B, 1]
        parts = [part[None].contiguous() for part in state.split(self._sizes, dim=1)]
        for cell, c, h in zip(self.cells, parts[::2], parts[1::2], strict=True):
            assert isinstance(cell, nn.LSTMCell)
            flag_weights = x.new_zeros(4 * cell.hidden_size, 1)
            flag_weights[: 2 * cell.hidden_size] = _SHUT  # torch's order is input, forget, cell, output
            weights = [
                torch.cat([cell.weight_ih, flag_weights], 1),
                cell.weight_hh,
                cell.bias_ih,
                cell.bias_hh,
            ]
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
