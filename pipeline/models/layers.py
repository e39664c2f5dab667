"""Small pieces that several parts of the network use."""

import math

import torch
from torch import Tensor, nn


def initialized(layer: nn.Linear | nn.Conv2d, gain: float = math.sqrt(2)) -> nn.Linear | nn.Conv2d:
    nn.init.orthogonal_(layer.weight, gain)
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer


def join(parts: list[Tensor], dim: int = -1) -> Tensor:
    """`torch.cat` without the copy when there is one part."""
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim)
