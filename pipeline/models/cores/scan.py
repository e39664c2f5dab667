"""A diagonal linear recurrence over a batch of sequences, with its gradient written out."""

from typing import Any

import torch
from torch import Tensor


def as_complex(pairs: Tensor) -> Tensor:
    """View [..., 2 N] real and imaginary parts, in turns, as [..., N] complex numbers."""
    return torch.view_as_complex(pairs.unflatten(-1, (-1, 2)))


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
        kept = (~first)[..., None].to(decay.real.dtype)  # [T, B, 1]
        factors = as_complex(kept * torch.view_as_real(decay).flatten())  # [T, B, N]
        states = inputs.clone(memory_format=torch.contiguous_format)
        before = initial
        for state, factor in zip(states, factors, strict=True):
            before = state.addcmul_(factor, before)
        ctx.save_for_backward(initial, kept, factors, states)
        return states

    @staticmethod
    def backward(ctx: Any, from_outputs: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        initial, kept, factors, states = ctx.saved_tensors
        # The conjugates of the gradients obey the same recurrence backwards in time.
        conjugates = from_outputs.conj_physical().contiguous()  # of the gradient of each h[t], and so of inputs[t]
        rows = conjugates.unbind()
        for earlier, later, factor in reversed(list(zip(rows, rows[1:], factors[1:], strict=False))):
            earlier.addcmul_(factor, later)
        products = torch.empty_like(states)
        torch.mul(initial, rows[0], out=products[0])
        torch.mul(states[:-1], conjugates[1:], out=products[1:])
        to_decay = kept.flatten() @ torch.view_as_real(products).flatten(0, 1).flatten(1)  # [2 N]
        to_initial = (factors[0] * rows[0]).conj_physical()
        return as_complex(to_decay).conj_physical(), conjugates.conj_physical_(), to_initial, None
