"""Random network distillation (Burda et al., 2019): a bonus for observations that are unlike the earlier ones."""

from typing import Any

import torch
from torch import Tensor, nn

from pipeline.config.arguments import number, whole_number
from pipeline.config.schema import ModelConfig
from pipeline.envs.spaces import leaves_of
from pipeline.models.auxiliary import Features, Sizes, TrainingRows
from pipeline.models.encoders import DefaultEncoder
from pipeline.models.kernels import Linear
from pipeline.models.layers import blank_observations, initialized
from pipeline.models.normalizers import RunningMoments, Standardize, leaf_normalizer


class RandomDistillation(nn.Module):
    """One network learns to give the outputs of a fixed random one. Its error on an observation is the bonus.

    The bonus is `scale` times that error, over the root mean square of all errors so far. So it fades with them.
    """

    recordable = True

    def __init__(self, sizes: Sizes, scale: float = 1.0, width: int = 64) -> None:
        super().__init__()
        self._scale = number("scale", scale, above=0)
        width = whole_number("width", width, least=1)
        self._leaves = leaves_of(sizes.observation_space, "observation")
        config = ModelConfig(hidden=[width, width], activation="relu", conv_features=width)
        self.normalizers = nn.ModuleList(
            leaf_normalizer(leaf, standardize=True, images=config.images, by_pixel=True) for leaf in self._leaves
        )
        blank = blank_observations(sizes.observation_space, 2)
        samples = [normalizer(leaf) for normalizer, leaf in zip(self.normalizers, blank, strict=True)]
        self.fixed, self.learner = (_network(DefaultEncoder(self._leaves, samples, config), samples) for _ in range(2))
        self.fixed.requires_grad_(False)
        self.errors = RunningMoments(())

    def loss(self, features: Features, rows: TrainingRows) -> Tensor:
        return self._errors(rows.observation, rows.valid)

    def bonus(self, features: Features, rows: TrainingRows) -> Tensor:
        for normalizer, leaf in zip(self.normalizers, self._leaves, strict=True):
            if isinstance(normalizer, Standardize):
                normalizer.update(leaf.pick(rows.observation), rows.valid, None)
        errors = self._errors(rows.next_observation, rows.valid)
        self.errors.update(errors.flatten(), rows.valid.flatten())
        return self._scale * errors / torch.hypot(self.errors.shift, self.errors.scale)

    def _errors(self, observation: Any, valid: Tensor) -> Tensor:
        """Return the mean squared error on each row's observation, [T, B]."""
        inputs = [
            normalizer(leaf.pick(observation).flatten(0, 1))
            for normalizer, leaf in zip(self.normalizers, self._leaves, strict=True)
        ]
        return (self.learner(inputs) - self.fixed(inputs)).square().mean(-1).view_as(valid)


def _network(encoder: DefaultEncoder, samples: list[Tensor]) -> nn.Module:
    width = encoder(samples).shape[1]
    return nn.Sequential(encoder, initialized(Linear(width, width)))
