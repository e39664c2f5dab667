"""Encoders: from one tensor per leaf, [B, ...], to features, [B, F]."""

from collections.abc import Callable

import torch
from gymnasium import Space
from torch import Tensor, nn

from pipeline.config.schema import ModelConfig
from pipeline.envs.images import as_image, brightest
from pipeline.envs.spaces import Leaf, nest
from pipeline.errors import ConfigError
from pipeline.models.convolutions import ConvEncoder
from pipeline.models.extension import HoldsExtensions
from pipeline.models.layers import join, mlp


class DefaultEncoder(nn.Module):
    """Convolutions for each image, one MLP for all other leaves, and their features side by side."""

    def __init__(self, leaves: list[Leaf], samples: list[Tensor], config: ModelConfig) -> None:
        super().__init__()
        images = {index: image for index, leaf in enumerate(leaves) if (image := as_image(leaf, config.images))}
        self.images = nn.ModuleDict(
            {
                str(i): ConvEncoder(image, config.conv_features, brightest(leaves[i]), config.convolutions == "small")
                for i, image in images.items()
            }
        )
        self.image_features = len(images) * config.conv_features  # they come first
        self._vectors = [index for index in range(len(leaves)) if index not in images]
        inputs = sum(samples[index][0].numel() for index in self._vectors)
        self.mlp = mlp([inputs, *config.hidden] if self._vectors else [], config.activation)

    def forward(self, leaves: list[Tensor]) -> Tensor:
        features = [encoder(leaves[int(index)]) for index, encoder in self.images.items()]
        if self._vectors:
            features.append(self.mlp(join([leaves[i].reshape(leaves[i].shape[0], -1) for i in self._vectors])))
        return join(features)


class UserEncoder(nn.Module, HoldsExtensions):
    """Gives a user's module its input nested as the observation space is."""

    def __init__(self, build: Callable[[Space], nn.Module], space: Space) -> None:
        super().__init__()
        self._space = space
        self.image_features = 0
        self.module = build(space)
        if not isinstance(self.module, nn.Module):
            raise ConfigError(f"model.encoder built a {type(self.module).__name__}. It must build an nn.Module.")

    def held(self) -> list[nn.Module]:
        return [self.module]

    def forward(self, leaves: list[Tensor]) -> Tensor:
        try:
            features = self.module(nest(self._space, leaves))
        except RuntimeError as error:
            error.add_note(f"model.encoder was given {', '.join(str(list(leaf.shape)) for leaf in leaves)}.")
            raise
        if not isinstance(features, Tensor) or features.ndim != 2 or features.shape[0] != leaves[0].shape[0]:
            got = list(features.shape) if isinstance(features, Tensor) else f"a {type(features).__name__}"
            raise ConfigError(f"model.encoder gave {got} for a batch of {len(leaves[0])}. It must give [B, F].")
        return features


class CriticEncoder(nn.Module):
    """For a critic with inputs of its own: a user's encoder on the policy's leaves, and a default one on the rest."""

    def __init__(
        self, users: UserEncoder, leaves: list[Leaf], samples: list[Tensor], shared: int, config: ModelConfig
    ) -> None:
        """The first `shared` of the leaves are the policy's."""
        super().__init__()
        self.image_features = 0
        self._shared = shared
        self.users = users
        self.own = DefaultEncoder(leaves[shared:], samples[shared:], config)
        with torch.no_grad():
            width = self.eval()._both(samples).shape[1]
        self.mlp = mlp([width, *config.hidden[-1:]], config.activation)

    def forward(self, leaves: list[Tensor]) -> Tensor:
        return self.mlp(self._both(leaves))

    def _both(self, leaves: list[Tensor]) -> Tensor:
        return join([self.users(leaves[: self._shared]), self.own(leaves[self._shared :])])
