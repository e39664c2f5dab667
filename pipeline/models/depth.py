"""Predicting depth from what the agent sees, and from what it remembers."""

import math

import torch
from gymnasium.spaces import Box, Dict, MultiDiscrete
from torch import Tensor, nn

from pipeline.config.arguments import whole_number
from pipeline.errors import ConfigError
from pipeline.models.auxiliary import Features, Rows, Sizes
from pipeline.models.kernels import Linear
from pipeline.models.layers import initialized

_COUNT_DECAY = 0.99  # of the counts behind the baseline, per gradient step


class DepthHeads(nn.Module):
    """Two classifiers of each pixel's bin: one on the encoder, and one on the memory core."""

    recordable = True
    counts: Tensor

    def __init__(self, sizes: Sizes, key: str = "depth", bins: int = 8, hidden: int = 128) -> None:
        super().__init__()
        bins = whole_number("bins", bins, least=2)
        hidden = whole_number("hidden", hidden, least=1)
        self._key = key
        self._shape = _pixels(sizes, key, bins), bins
        self.from_encoder, self.from_core = (
            nn.Sequential(
                initialized(Linear(inputs, hidden)),
                nn.ReLU(),
                initialized(Linear(hidden, math.prod(self._shape)), gain=0.1),
            )
            for inputs in (sizes.encoder, sizes.core)
        )
        self.register_buffer("counts", torch.zeros(self._shape))

    def forward(self, features: Features) -> Tensor:
        """Return the encoder head's logits, [B, pixels, bins]."""
        return self.from_encoder(features.encoder).unflatten(-1, self._shape)

    def loss(self, features: Features, rows: Rows) -> dict[str, Tensor]:
        labels = rows.observation[self._key].reshape(*rows.valid.shape, -1).long()  # [T, B, pixels]
        labels = labels.clamp(0, self._shape[1] - 1)
        logits = {"encoder": self(features), "lstm": self.from_core(features.core).unflatten(-1, self._shape)}
        cross_entropies = [-each.log_softmax(-1).gather(-1, labels[..., None]).mean((2, 3)) for each in logits.values()]
        guesses = {f"accuracy_{name}": each.argmax(-1) for name, each in logits.items()}
        guesses["baseline"] = self._commonest(labels, rows.valid)
        return {
            "loss": cross_entropies[0] + cross_entropies[1],
            **{name: (each == labels).float().mean(-1) for name, each in guesses.items()},
        }

    def _commonest(self, labels: Tensor, valid: Tensor) -> Tensor:
        """Return each pixel's commonest bin in recent batches, this one included: [pixels]."""
        by_pixel = labels.flatten(0, 1).T
        self.counts.mul_(_COUNT_DECAY).scatter_add_(1, by_pixel, valid.flatten().float().expand_as(by_pixel))
        return self.counts.argmax(-1)


def _pixels(sizes: Sizes, key: str, bins: int) -> int:
    space = sizes.observation_space.spaces.get(key) if isinstance(sizes.observation_space, Dict) else None
    if isinstance(space, MultiDiscrete):
        space = Box(space.start, space.start + space.nvec - 1, dtype=space.dtype.type)
    if (
        not isinstance(space, Box)
        or space.low.dtype.kind not in "iu"
        or space.low.min() < 0
        or space.high.max() >= bins
    ):
        raise ConfigError(
            f"The depth heads need observation[{key!r}] to be whole numbers from 0 to {bins - 1}, and it is "
            f"{'missing' if space is None else space}. Make such labels with a wrapper, or train without the heads: "
            "model.auxiliary.depth=null."
        )
    return math.prod(space.shape)
