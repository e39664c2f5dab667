"""The policy's distribution over flat actions: independent categoricals, then independent Gaussians."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from pipeline.envs.actions import ActionCodec
from pipeline.models.layers import initialized, join

_IMPOSSIBLE = -1e9  # a logit of probability exactly 0. With -inf, the entropy would be NaN
_LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


@dataclass
class Categoricals:
    log_probs: Tensor  # [B, choices, largest count]

    @property
    def size(self) -> int:
        return self.log_probs.shape[1]

    def mode(self) -> Tensor:
        return self.log_probs.argmax(-1).float()

    def sample(self, noise: Tensor) -> Tensor:
        probs = self.log_probs.exp()
        # Zeroed where impossible, so that no rounding in the sum can pick an illegal action.
        cumulative = probs.cumsum(-1).mul_(probs.sign())
        reached = cumulative > noise[..., None] * cumulative.amax(-1, keepdim=True)
        return reached.max(-1).indices.float()

    def log_prob(self, actions: Tensor) -> Tensor:
        return self.log_probs.gather(-1, actions.long()[..., None]).sum((1, 2))

    def entropy(self) -> Tensor:
        return -(self.log_probs.exp() * self.log_probs).sum((1, 2))

    def describe(self) -> dict[str, Tensor]:
        return {"probabilities": self.log_probs.exp()}


@dataclass
class Gaussians:
    mean: Tensor  # [B, size]
    log_std: Tensor  # [size]

    def mode(self) -> Tensor:
        return self.mean

    def sample(self, noise: Tensor) -> Tensor:
        return torch.addcmul(self.mean, (2 * noise - 1).erfinv(), self.log_std.exp(), value=math.sqrt(2))

    def log_prob(self, actions: Tensor) -> Tensor:
        deviations = (actions - self.mean) / self.log_std.exp()
        return -(0.5 * deviations.square() + (self.log_std + _LOG_SQRT_2PI)).sum(-1)

    def entropy(self) -> Tensor:
        return (self.log_std + (0.5 + _LOG_SQRT_2PI)).sum().expand(self.mean.shape[0])

    def describe(self) -> dict[str, Tensor]:
        return {"mean": self.mean, "std": self.log_std.exp().expand_as(self.mean)}


@dataclass
class Mixed:
    choices: Categoricals
    numbers: Gaussians

    def mode(self) -> Tensor:
        return join([self.choices.mode(), self.numbers.mode()])

    def sample(self, noise: Tensor) -> Tensor:
        split = self.choices.size
        return join([self.choices.sample(noise[:, :split]), self.numbers.sample(noise[:, split:])])

    def log_prob(self, actions: Tensor) -> Tensor:
        split = self.choices.size
        return self.choices.log_prob(actions[:, :split]) + self.numbers.log_prob(actions[:, split:])

    def entropy(self) -> Tensor:
        return self.choices.entropy() + self.numbers.entropy()

    def describe(self) -> dict[str, Tensor]:
        return self.choices.describe() | self.numbers.describe()


# Actions are [B, size]; log-probabilities and entropies are [B]. `sample` inverts the cumulative distribution
# at uniform noise [B, size], so it is a pure function: the same in any process, and in a CUDA graph.
Distribution = Categoricals | Gaussians | Mixed


class PolicyHead(nn.Module):
    """A linear layer from features to a distribution over flat actions."""

    places: Tensor

    def __init__(self, features: int, codec: ActionCodec, initial_std: float) -> None:
        super().__init__()
        self._counts = codec.choice_counts
        self._logits = sum(codec.choice_counts)
        self._continuous = codec.continuous_size
        self.linear = initialized(nn.Linear(features, self._logits + self._continuous), gain=0.01)
        if self._continuous:
            self.log_std = nn.Parameter(torch.full((self._continuous,), math.log(initial_std)))
        self._ragged = len(set(self._counts)) > 1
        if self._ragged:  # where each logit goes in a [choices, largest count] table
            largest = max(self._counts)
            places = [row * largest + column for row, count in enumerate(self._counts) for column in range(count)]
            self.register_buffer("places", torch.tensor(places), persistent=False)

    def forward(
        self,
        features: Tensor,  # [B, F]
        mask: Tensor | None,  # [B, sum of counts] bool, True where legal
    ) -> Distribution:
        outputs = self.linear(features)
        if not self._continuous:
            return self._categoricals(outputs, mask)
        numbers = Gaussians(outputs[:, self._logits :], self.log_std)
        return Mixed(self._categoricals(outputs[:, : self._logits], mask), numbers) if self._counts else numbers

    def _categoricals(self, logits: Tensor, mask: Tensor | None) -> Categoricals:
        batch = logits.shape[0]
        choices = len(self._counts)
        if mask is not None:
            logits = logits.where(mask, _IMPOSSIBLE)
        if self._ragged:
            table = logits.new_full((batch, choices * max(self._counts)), _IMPOSSIBLE)
            logits = table.index_copy(1, self.places, logits)
        return Categoricals(logits.reshape(batch, choices, -1).log_softmax(-1))
