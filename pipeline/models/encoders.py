"""Encoders: from one normalised tensor per leaf, [B, ...], to features, [B, F]."""

import math
from collections.abc import Callable
from itertools import pairwise

import torch
from gymnasium import Space
from torch import Tensor, nn

from pipeline.config.schema import ModelConfig
from pipeline.envs.images import Image, as_image
from pipeline.envs.spaces import Leaf, nest
from pipeline.errors import ConfigError

_ACTIVATIONS: dict[str, type[nn.Module]] = {"tanh": nn.Tanh, "relu": nn.ReLU, "elu": nn.ELU}
_NATURE_CNN = [(32, 8, 4, 0), (64, 4, 2, 0), (64, 3, 1, 0)]  # channels, kernel, stride, padding
_SMALLEST_FOR_NATURE_CNN = 36
_LARGEST_FEATURE_MAP = 128  # places; the dense layer grows with them


def initialized(layer: nn.Linear | nn.Conv2d, gain: float = math.sqrt(2)) -> nn.Linear | nn.Conv2d:
    nn.init.orthogonal_(layer.weight, gain)
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer


class ConvEncoder(nn.Module):
    """The Nature CNN (Mnih et al., 2015), with finer kernels for small images and more layers for large ones."""

    def __init__(self, image: Image, features: int) -> None:
        super().__init__()
        self._image = image
        large = min(image.height, image.width) >= _SMALLEST_FOR_NATURE_CNN
        plan = list(_NATURE_CNN) if large else [(16, 3, 1, 1), (32, 3, 2, 1)]
        layers: list[nn.Module] = []
        channels, height, width = image.channels, image.height, image.width
        while plan or height * width > _LARGEST_FEATURE_MAP:
            outputs, kernel, stride, padding = plan.pop(0) if plan else (64, 3, 2, 1)
            layers += [
                initialized(nn.Conv2d(channels, outputs, kernel, stride, padding)),
                nn.ReLU(inplace=True),
            ]
            height, width = ((side + 2 * padding - kernel) // stride + 1 for side in (height, width))
            channels = outputs
        # Twice as fast as the default layout on a CPU, and what tensor cores want.
        self.convolutions = nn.Sequential(*layers).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.dense = initialized(nn.Linear(channels * height * width, features))

    def forward(self, images: Tensor) -> Tensor:
        image, axis = self._image, self._image.height_axis + 1
        hwc = images.movedim((axis, axis + 1), (1, 2)).reshape(-1, image.height, image.width, image.channels)
        maps = self.convolutions(hwc.contiguous().permute(0, 3, 1, 2))
        return self.dense(maps.permute(0, 2, 3, 1).flatten(1)).relu_()


class DefaultEncoder(nn.Module):
    """Convolutions for each image, one MLP for all other leaves, and their features side by side."""

    def __init__(self, leaves: list[Leaf], samples: list[Tensor], config: ModelConfig) -> None:
        super().__init__()
        images = {index: image for index, leaf in enumerate(leaves) if (image := as_image(leaf))}
        self.images = nn.ModuleDict({str(i): ConvEncoder(image, config.conv_features) for i, image in images.items()})
        self._vectors = [index for index in range(len(leaves)) if index not in images]
        self.mlp = nn.Sequential()
        if self._vectors:
            widths = [sum(samples[index][0].numel() for index in self._vectors), *config.hidden]
            for inputs, outputs in pairwise(widths):
                self.mlp.extend([initialized(nn.Linear(inputs, outputs)), _ACTIVATIONS[config.activation]()])

    def forward(self, leaves: list[Tensor]) -> Tensor:
        features = [encoder(leaves[int(index)]) for index, encoder in self.images.items()]
        if self._vectors:
            features.append(self.mlp(join([leaves[i].reshape(leaves[i].shape[0], -1) for i in self._vectors])))
        return join(features)


class UserEncoder(nn.Module):
    """Gives a user's module its input nested as the observation space is."""

    def __init__(self, build: Callable[[Space], nn.Module], space: Space) -> None:
        super().__init__()
        self._space = space
        self.module = build(space)
        if not isinstance(self.module, nn.Module):
            raise ConfigError(f"model.encoder built a {type(self.module).__name__}. It must build an nn.Module.")

    def forward(self, leaves: list[Tensor]) -> Tensor:
        features = self.module(nest(self._space, leaves))
        if not isinstance(features, Tensor) or features.ndim != 2 or features.shape[0] != leaves[0].shape[0]:
            got = list(features.shape) if isinstance(features, Tensor) else f"a {type(features).__name__}"
            raise ConfigError(f"model.encoder gave {got} for a batch of {len(leaves[0])}. It must give [B, F].")
        return features


def join(parts: list[Tensor], dim: int = -1) -> Tensor:
    """`torch.cat` without the copy when there is one part."""
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim)
