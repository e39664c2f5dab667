"""Layers that are faster than torch's for large tensors on a CPU. They have its weights, and its results to rounding.

torch gives matrix products and tanh to MKL. On an EPYC, oneDNN multiplies twice as fast, and torch's own sigmoid gives
a tanh three times as fast. On Intel's processors MKL is the faster one, and keeps that work.
"""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_HAS_BOTH_LIBRARIES = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
with Path("/proc/cpuinfo").open() as _processors:
    _MKL_IS_SLOW = "AuthenticAMD" in _processors.read(256)  # the second line names the maker
_LEAST_WORK = 2**21  # multiply-adds; below it, oneDNN's slower call outweighs its faster kernel
_LEAST_SIDE = 16
_LEAST_TANH = 2**13  # elements


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Compute `torch.nn.functional.linear`: [..., inputs] and [outputs, inputs] -> [..., outputs]."""
    if not _suits_onednn(x, weight):
        return functional.linear(x, weight, bias)
    if x.ndim == 2:
        return _Product.apply(x, weight, bias)
    return _Product.apply(x.flatten(0, -2), weight, bias).unflatten(0, x.shape[:-1])


def tanh(x: Tensor) -> Tensor:
    return _Tanh.apply(x) if _may_leave_mkl(x) and x.numel() >= _LEAST_TANH else x.tanh()


class Tanh(nn.Tanh):
    def forward(self, input: Tensor) -> Tensor:
        return tanh(input)


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class LSTMCell(nn.LSTMCell):
    def forward(self, x: Tensor, hx: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
        if hx is not None and _is_plain_on_cpu(hx[0]) and _is_large(hx[0], self.weight_hh):
            if _prefers_onednn():
                return self._step_through_onednn(x, *hx)
            if not torch.is_grad_enabled():
                return self._step_in_place(x, *hx)
        return super().forward(x, hx)

    def _step_in_place(self, x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        """Keep one table of sums. torch's step fills two, which together overflow the cache."""
        sums = torch.addmm(self.bias_ih + self.bias_hh, x, self.weight_ih.T).addmm_(h, self.weight_hh.T)  # [B, 4 H]
        write, keep, candidate, read = sums.chunk(4, dim=1)
        c = (keep.sigmoid_() * c).addcmul_(write.sigmoid_(), candidate.tanh_())
        return c.tanh().mul_(read.sigmoid_()), c

    def _step_through_onednn(self, x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        sums = linear(x, self.weight_ih, self.bias_ih) + linear(h, self.weight_hh, self.bias_hh)  # [B, 4 H]
        write, keep, candidate, read = sums.chunk(4, dim=1)
        c = torch.addcmul(keep.sigmoid() * c, write.sigmoid(), tanh(candidate))
        return read.sigmoid() * tanh(c), c


class GRUCell(nn.GRUCell):
    def forward(self, x: Tensor, hx: Tensor | None = None) -> Tensor:
        if hx is None or not _suits_onednn(hx, self.weight_hh):
            return super().forward(x, hx)
        sizes = [2 * self.hidden_size, self.hidden_size]
        input_gates, input_candidate = linear(x, self.weight_ih, self.bias_ih).split(sizes, dim=1)
        state_gates, state_candidate = linear(hx, self.weight_hh, self.bias_hh).split(sizes, dim=1)
        reset, update = (input_gates + state_gates).sigmoid().chunk(2, dim=1)
        return torch.lerp(tanh(torch.addcmul(input_candidate, reset, state_candidate)), hx, update)


def weight_gradient(gradient: Tensor, x: Tensor) -> Tensor:
    """Return the gradient of a weight, [outputs, inputs], from [N, outputs] and [N, inputs]."""
    # The left operand is copied into the order of its rows, so it is the narrower one.
    return linear(gradient.T, x.T) if gradient.shape[1] <= x.shape[1] else linear(x.T, gradient.T).T


def _suits_onednn(x: Tensor, weight: Tensor) -> bool:
    return _may_leave_mkl(x) and _is_large(x, weight)


def _may_leave_mkl(x: Tensor) -> bool:
    return _prefers_onednn() and _is_plain_on_cpu(x)


def _prefers_onednn() -> bool:
    return _MKL_IS_SLOW and _HAS_BOTH_LIBRARIES and bool(torch.backends.mkldnn.enabled)


def _is_large(x: Tensor, weight: Tensor) -> bool:
    return (
        x.numel() * weight.shape[0] >= _LEAST_WORK
        and min(*weight.shape, x.numel() // weight.shape[1]) >= _LEAST_SIDE
        and x.shape[-1] == weight.shape[1]  # otherwise torch's own error is the clearer one
        and x.dtype == weight.dtype
    )


def _is_plain_on_cpu(x: Tensor) -> bool:
    if torch.compiler.is_compiling() or torch._C._is_tracing() or torch._C._are_functorch_transforms_active():
        return False  # these, and so exports, need torch's standard operators
    return type(x) is Tensor and x.is_cpu and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")


class _Product(torch.autograd.Function):
    """oneDNN's product, to which torch gives no gradient."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        dense = weight if weight.T.is_contiguous() else weight.contiguous()  # oneDNN is fast in either order
        return torch.ops.mkldnn._linear_pointwise(x, dense, bias, "none", [], "")

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
        x, weight = ctx.saved_tensors
        for_input, for_weight, for_bias = ctx.needs_input_grad
        return (
            linear(gradient, weight.T) if for_input else None,
            weight_gradient(gradient, x) if for_weight else None,
            gradient.sum(0) if for_bias else None,
        )


class _Tanh(torch.autograd.Function):
    """2 sigmoid(2 x) - 1, which is within 2e-7 of tanh."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        result = (x * 2).sigmoid_().mul_(2).sub_(1)
        ctx.save_for_backward(result)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return torch.ops.aten.tanh_backward(gradient, *ctx.saved_tensors)
