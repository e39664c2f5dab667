"""The layers that turn what a core remembers, and its present input, into features."""

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, leaky_relu

from pipeline.models.kernels import Linear


class GatedReadout(nn.Module):
    """Two layers with products in them, so that the input can choose which part of the memory is read."""

    def __init__(self, memory_size: int, input_size: int, output_size: int) -> None:
        super().__init__()
        self.select = Linear(input_size, memory_size)
        nn.init.ones_(self.select.bias)
        self.from_memory = Linear(memory_size, 2 * output_size, bias=False)
        self.from_input = Linear(input_size, 2 * output_size)
        self.output = Linear(output_size, output_size)

    def forward(self, memory: Tensor, x: Tensor) -> Tensor:
        """Map [..., memory_size] and [..., input_size] to [..., output_size]."""
        selected = layer_norm(memory, memory.shape[-1:]) * self.select(x)
        values, gates = (self.from_memory(selected) + self.from_input(x)).chunk(2, dim=-1)
        return leaky_relu(self.output(leaky_relu(torch.addcmul(values, values, gates))))
