"""A diagonal linear recurrence over a batch of sequences, with its gradient written out."""

from typing import Any

import torch
from torch import Tensor


def linear_scan(
    decay: Tensor,  # [N] complex
    inputs: Tensor,  # [T, B, N] complex
    initial: Tensor,  # [B, N] complex, from before row 0
    first: Tensor,  # [T, B] bool: the state is zeroed before this row
) -> Tensor:  # [T, B, N] complex
    """Return every h[t] = decay * h[t - 1] + inputs[t]."""
    return _LinearScan.apply(decay, inputs, initial, first)


class _LinearScan(torch.autograd.Function):
    """Takes one in-place operation per step in each direction, where autograd would take several and keep a graph."""

    @staticmethod
    def forward(ctx: Any, decay: Tensor, inputs: Tensor, initial: Tensor, first: Tensor) -> Tensor:
        kept = (~first)[..., None].to(decay.dtype)  # [T, B, 1]
        states = inputs.clone(memory_format=torch.contiguous_format)
        before = initial
        for state, factor in zip(states, kept * decay, strict=True):
            before = state.addcmul_(factor, before)
        ctx.save_for_backward(decay, initial, kept, states)
        return states

    @staticmethod
    def backward(ctx: Any, from_outputs: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        decay, initial, kept, states = ctx.saved_tensors
        factors = (kept * decay.conj_physical()).unbind()
        gradients = from_outputs.clone(memory_format=torch.contiguous_format)  # of each h[t], and so of inputs[t]
        rows = gradients.unbind()
        for row in reversed(range(1, len(rows))):
            rows[row - 1].addcmul_(factors[row], rows[row])
        before = torch.cat([initial[None], states[:-1]]).conj_physical_().mul_(kept)
        return before.mul_(gradients).sum((0, 1)), gradients, factors[0] * rows[0], None
