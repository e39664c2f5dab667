"""Small pieces that several parts of the network use."""

import math
from itertools import pairwise

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor, nn

from pipeline.envs.spaces import leaves_of
from pipeline.models.kernels import Linear, Tanh

_ACTIVATIONS: dict[str, type[nn.Module]] = {"tanh": Tanh, "relu": nn.ReLU, "elu": nn.ELU}


def initialized(layer: nn.Linear | nn.Conv2d, gain: float = math.sqrt(2)) -> nn.Linear | nn.Conv2d:
    """Give the layer orthogonal weights and zero biases, and return it."""
    nn.init.orthogonal_(layer.weight, gain)
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer


def mlp(widths: list[int], activation: str) -> nn.Sequential:
    """Return the layers from the first width through the others, each with the activation after it."""
    layers = nn.Sequential()
    for inputs, outputs in pairwise(widths):
        layers.extend([initialized(Linear(inputs, outputs)), _ACTIVATIONS[activation]()])
    return layers


def initialize_recurrent(module: nn.Module) -> None:
    """Give every cell in the module orthogonal weights and zero biases."""
    for name, parameter in module.named_parameters():
        if "bias" in name:
            nn.init.zeros_(parameter)
        else:
            nn.init.orthogonal_(parameter)


def join(parts: list[Tensor], dim: int = -1) -> Tensor:
    """Concatenate the parts, without a copy if there is only one."""
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim)


def blank_observations(space: Space, rows: int) -> list[Tensor]:
    """Return zeros in the form of a batch of observations: [rows, ...] per leaf."""
    return [torch.from_numpy(np.zeros((rows, *leaf.shape), leaf.dtype)) for leaf in leaves_of(space, "observation")]
