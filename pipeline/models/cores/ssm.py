"""A stack of diagonal linear recurrences on complex numbers, after the LRU of Orvieto et al. (2023)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pipeline.models.cores.first_input import FirstInput
from pipeline.models.cores.interface import Core
from pipeline.models.cores.readout import GatedReadout
from pipeline.models.cores.scan import as_complex, linear_scan
from pipeline.models.cores.widths import layer_widths
from pipeline.models.kernels import Linear, linear

_SLOWEST_RATE = 0.002  # of decay at the start of training: a memory of 500 steps
_FASTEST_RATE = 0.05  # and of 20 steps
_FIRST_INPUT_SIZE = 16
_PHASE_SCALE = 10.0  # phases are stored this much larger, since a step of Adam would turn an old memory too far


class SSMStack(Core):
    """Layers whose state is h, as pairs of a real and an imaginary part. A width counts both parts.

    Each layer's read-out also sees a summary of the episode's first input, which is the last part of the state.
    """

    def __init__(self, input_size: int, widths: Sequence[int] = (256,)) -> None:
        super().__init__()
        self._widths = layer_widths(widths, multiple_of=2)
        sizes = [input_size, *(_output_size(width) for width in self._widths)]
        self._layers = [_Layer(inputs, width) for inputs, width in zip(sizes, self._widths, strict=False)]
        self.layers = nn.ModuleList(self._layers)
        self.first_input = FirstInput(input_size, _FIRST_INPUT_SIZE)
        self.output_size = sizes[-1]
        self.state_size = sum(self.state_parts().values())

    def state_parts(self) -> dict[str, int]:
        return {f"h{layer}": width for layer, width in enumerate(self._widths)} | {"first_input": _FIRST_INPUT_SIZE}

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        *parts, first_input = state.split([*self._widths, _FIRST_INPUT_SIZE], dim=1)
        first_input = self.first_input(x, first_input)
        next_parts = []
        for layer, before in zip(self._layers, parts, strict=True):
            h = layer(x, before)
            x = layer.readout(h, torch.cat([x, first_input], dim=-1))
            next_parts.append(h)
        return x, torch.cat([*next_parts, first_input], dim=1)

    def unroll(self, x: Tensor, state: Tensor, first: Tensor) -> Tensor:
        *parts, first_input = state.split([*self._widths, _FIRST_INPUT_SIZE], dim=1)
        first_inputs = self.first_input.unroll(x, first_input, first)
        for layer, before in zip(self._layers, parts, strict=True):
            x = layer.readout(layer.unroll(x, before, first), torch.cat([x, first_inputs], dim=-1))
        return x


class _Layer(nn.Module):
    """h <- decay * h + sqrt(1 - |decay|^2) * W x, where decay = exp(-rate + i * phase). It holds its read-out."""

    def __init__(self, input_size: int, width: int) -> None:
        super().__init__()
        units = width // 2
        self.log_rate = nn.Parameter(torch.empty(units).uniform_(math.log(_SLOWEST_RATE), math.log(_FASTEST_RATE)))
        phases = torch.empty(units).uniform_(0, math.pi)
        phases[: units // 4] = 0  # these units count, and the others tell how long ago an input came
        self.phase = nn.Parameter(phases * _PHASE_SCALE)
        self.write = Linear(input_size, width, bias=False)
        self.readout = GatedReadout(width, input_size + _FIRST_INPUT_SIZE, _output_size(width))

    def forward(self, x: Tensor, h: Tensor) -> Tensor:
        decay_real, decay_imaginary, gain = self._coefficients()
        if torch.compiler.is_compiling():  # for an export: ONNX has no complex numbers
            real, imaginary = h.unflatten(1, (-1, 2)).unbind(2)
            parts = [decay_real * real - decay_imaginary * imaginary, decay_real * imaginary + decay_imaginary * real]
            turned = torch.stack(parts, dim=2)
        else:
            turned = torch.view_as_real(torch.complex(decay_real, decay_imaginary) * _complex_copy(h))
        return torch.addcmul(turned.flatten(1), gain, self.write(x))

    def unroll(self, x: Tensor, h: Tensor, first: Tensor) -> Tensor:
        decay_real, decay_imaginary, gain = self._coefficients()
        inputs = linear(x, self.write.weight * gain[:, None])  # [T, B, width]
        states = linear_scan(torch.complex(decay_real, decay_imaginary), as_complex(inputs), _complex_copy(h), first)
        return torch.view_as_real(states).flatten(2)

    def _coefficients(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return the decay's two parts, [units] each, and the gain that keeps the variance of h at W x's, [width]."""
        size = self.log_rate.exp().neg().exp()
        phase = self.phase / _PHASE_SCALE
        gain = (1 - size.square()).clamp(min=1e-6).sqrt()
        return size * phase.cos(), size * phase.sin(), torch.stack([gain, gain], dim=1).flatten()


def _complex_copy(pairs: Tensor) -> Tensor:
    return as_complex(pairs.clone(memory_format=torch.contiguous_format))  # a view needs even strides and offsets


def _output_size(width: int) -> int:
    return max(width // 4, min(width, 32))
