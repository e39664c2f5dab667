"""Stacked GRUs (Cho et al., 2014)."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from pipeline.models.cores.interface import Core
from pipeline.models.cores.widths import layer_widths
from pipeline.models.kernels import GRUCell, linear, weight_gradient
from pipeline.models.layers import initialize_recurrent, join


class GRUStack(Core):
    """GRUs whose state is each layer's h."""

    def __init__(self, input_size: int, widths: Sequence[int] = (256,)) -> None:
        super().__init__()
        self._widths = layer_widths(widths)
        self.cells = nn.ModuleList(GRUCell(inputs, width) for inputs, width in pairwise([input_size, *self._widths]))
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
            assert isinstance(cell, GRUCell)
            # The inputs' share of all T steps is one matrix product.
            x = _Recurrence.apply(linear(x, cell.weight_ih, cell.bias_ih), h, kept, cell.weight_hh, cell.bias_hh)
        return x


class _Recurrence(torch.autograd.Function):
    """The part of a GRU that needs a loop over time.

    Its backward pass loops only over the state's gradient, and takes that of the weights as one product for all steps.
    """

    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,  # [T, B, 3H], in torch's order: reset, update, candidate
        h: Tensor,  # [B, H]
        kept: Tensor,  # [T, B, 1], 0 where the state is zeroed before the row
        weight: Tensor,  # [3H, H]
        bias: Tensor,
    ) -> Tensor:
        sizes = [2 * h.shape[1], h.shape[1]]
        hidden = torch.empty_like(inputs)  # the state's share of the gates and the candidate
        gates, candidates = (part.clone(memory_format=torch.contiguous_format) for part in inputs.split(sizes, -1))
        before = torch.empty_like(candidates)
        outputs = torch.empty_like(candidates)
        transposed = weight.T.contiguous()
        rows = kept, before, hidden, *hidden.split(sizes, -1), gates, *gates.chunk(2, -1), candidates, outputs
        for keep, old, share, gate_share, candidate_share, gate, reset, update, candidate, new in zip(
            *rows, strict=True
        ):
            torch.mul(h, keep, out=old)
            torch.addmm(bias, old, transposed, out=share)
            gate.add_(gate_share).sigmoid_()
            candidate.addcmul_(reset, candidate_share).tanh_()
            h = torch.lerp(candidate, old, update, out=new)
        ctx.save_for_backward(kept, weight, before, hidden[..., sizes[0] :], gates, candidates)
        return outputs

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradients: Tensor) -> tuple[Tensor, Tensor, None, Tensor, Tensor]:
        kept, weight, before, candidate_shares, gates, candidates = ctx.saved_tensors
        resets, updates = gates.chunk(2, -1)
        # The slopes of each new h, by the candidate's sum and by the three parts of the state's share.
        by_candidate = (1 - updates).mul_(1 - candidates.square())
        by_share = by_candidate * resets
        by_reset = (by_share * candidate_shares).mul_(1 - resets)
        by_update = (before - candidates).mul_(updates).mul_(1 - updates)
        shares = torch.stack([by_reset, by_update, by_share], dim=2)  # [T, B, 3, H]; the loop makes them gradients
        totals = gradients.clone(memory_format=torch.contiguous_format)  # of each new h, with what later steps add
        carried = torch.zeros_like(totals[0])
        rows = totals, totals[:, :, None], shares, shares.flatten(2), updates, kept
        for total, total_by_part, parts, share, update, keep in reversed(list(zip(*rows, strict=True))):
            total.add_(carried)
            parts.mul_(total_by_part)
            torch.mul(total, update, out=carried).addmm_(share, weight).mul_(keep)
        flat = shares.flatten(2).flatten(0, 1)
        to_weight = weight_gradient(flat, before.flatten(0, 1))
        to_bias = flat.sum(0)
        torch.mul(totals, by_candidate, out=shares[:, :, 2])  # the reset gate does not act on the inputs' share
        return shares.flatten(2), carried, None, to_weight, to_bias
