"""The policy's distribution over flat actions: independent categoricals, then independent continuous elements."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor, distributions, nn
from torch.nn.functional import softplus

from pipeline.envs.actions import ActionCodec
from pipeline.errors import ConfigError
from pipeline.models.continuous import Betas, Continuous, Gaussians, SquashedGaussians
from pipeline.models.layers import initialized, join

_IMPOSSIBLE = -1e9  # a logit of probability exactly 0. With -inf, the entropy would be NaN
_MOST_PADDING = 512  # logits per row; up to here, one padded table is quicker than several
_LOG_STD_RANGE = -10.0, 2.0  # of one that depends on the state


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

    def to_torch(self, shape: torch.Size) -> distributions.Distribution:
        logits = self.log_probs.unflatten(0, shape)
        if self.size == 1:
            return distributions.Categorical(logits=logits[..., 0, :])
        return distributions.Independent(distributions.Categorical(logits=logits), 1)


@dataclass
class GroupedCategoricals:
    """Choices of very different sizes, in groups of similar ones, so that none is padded to the largest."""

    groups: list[Categoricals]
    columns: Tensor  # [choices], the place in the action of each choice, in the groups' order
    places: Tensor  # [choices], the inverse of `columns`

    @property
    def size(self) -> int:
        return self.columns.shape[0]

    def mode(self) -> Tensor:
        return self._in_action_order([group.mode() for group in self.groups])

    def sample(self, noise: Tensor) -> Tensor:
        return self._in_action_order([group.sample(own) for group, own in self._by_group(noise)])

    def log_prob(self, actions: Tensor) -> Tensor:
        return torch.stack([group.log_prob(own) for group, own in self._by_group(actions)]).sum(0)

    def entropy(self) -> Tensor:
        return torch.stack([group.entropy() for group in self.groups]).sum(0)

    def describe(self) -> dict[str, Tensor]:
        return self._padded().describe()

    def to_torch(self, shape: torch.Size) -> distributions.Distribution:
        return self._padded().to_torch(shape)

    def _padded(self) -> Categoricals:
        tables = [group.log_probs for group in self.groups]
        largest = max(table.shape[-1] for table in tables)
        padded = [nn.functional.pad(table, (0, largest - table.shape[-1]), value=_IMPOSSIBLE) for table in tables]
        return Categoricals(self._in_action_order(padded))

    def _by_group(self, values: Tensor) -> Iterator[tuple[Categoricals, Tensor]]:
        parts = values.index_select(1, self.columns).split([group.size for group in self.groups], dim=1)
        return zip(self.groups, parts, strict=True)

    def _in_action_order(self, parts: list[Tensor]) -> Tensor:
        return join(parts, dim=1).index_select(1, self.places)


class ChoiceGroups(nn.Module):
    """Sorts choices into groups whose counts are within a factor of two."""

    columns: Tensor
    places: Tensor
    sources: Tensor

    def __init__(self, counts: list[int]) -> None:
        super().__init__()
        groups: dict[int, list[int]] = {}
        for choice, count in enumerate(counts):
            groups.setdefault(count.bit_length(), []).append(choice)
        *starts, padding = accumulate(counts, initial=0)  # `forward` puts an impossible logit after the last
        self._shapes = []
        sources = []  # for each cell of each group's table, the place of its logit
        for choices in groups.values():
            values = torch.arange(max(counts[choice] for choice in choices))
            self._shapes.append((len(choices), len(values)))
            sources += [torch.where(values < counts[choice], starts[choice] + values, padding) for choice in choices]
        columns = torch.tensor([choice for choices in groups.values() for choice in choices])
        self.register_buffer("columns", columns, persistent=False)
        self.register_buffer("places", columns.argsort(), persistent=False)
        self.register_buffer("sources", torch.cat(sources), persistent=False)

    def forward(self, logits: Tensor) -> GroupedCategoricals:
        cells = nn.functional.pad(logits, (0, 1), value=_IMPOSSIBLE).index_select(1, self.sources)
        tables = cells.split([math.prod(shape) for shape in self._shapes], dim=1)
        groups = [
            Categoricals(table.unflatten(1, shape).log_softmax(-1))
            for table, shape in zip(tables, self._shapes, strict=True)
        ]
        return GroupedCategoricals(groups, self.columns, self.places)


@dataclass
class Mixed:
    choices: Categoricals | GroupedCategoricals
    numbers: Continuous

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

    def to_torch(self, shape: torch.Size) -> None:
        """Return None, since torch has no product of unlike distributions."""


# Actions are [B, size]; log-probabilities and entropies are [B]. `sample` inverts the cumulative distribution
# at uniform noise [B, size], so it is a pure function: the same in any process, and in a CUDA graph.
Distribution = Categoricals | GroupedCategoricals | Continuous | Mixed


class PolicyHead(nn.Module):
    """A linear layer from features to a distribution over flat actions."""

    places: Tensor

    def __init__(
        self,
        features: int,
        codec: ActionCodec,
        initial_std: float,
        distribution: str = "gaussian",
        state_dependent_std: bool = False,
    ) -> None:
        super().__init__()
        if distribution != "gaussian" and not codec.is_bounded:
            raise ConfigError(
                f"model.distribution={distribution} keeps actions between their bounds, and the action space lacks "
                "some. Give it finite bounds, or use model.distribution=gaussian with algo=appo."
            )
        self._distribution = distribution
        self._initial_log_std = math.log(initial_std)
        self._has_two_outputs = state_dependent_std or distribution == "beta"  # for each continuous element
        self._counts = codec.choice_counts
        self._logits = sum(codec.choice_counts)
        self._continuous = codec.continuous_size
        outputs = self._logits + self._continuous * (2 if self._has_two_outputs else 1)
        self.linear = initialized(nn.Linear(features, outputs), gain=0.01)
        if self._continuous and not self._has_two_outputs:
            self.log_std = nn.Parameter(torch.full((self._continuous,), self._initial_log_std))
        padding = len(self._counts) * max(self._counts, default=0) - self._logits
        self._groups = ChoiceGroups(self._counts) if padding > max(_MOST_PADDING, self._logits) else None
        self._ragged = padding > 0 and self._groups is None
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
        numbers = self._numbers(outputs[:, self._logits :])
        return Mixed(self._categoricals(outputs[:, : self._logits], mask), numbers) if self._counts else numbers

    def _numbers(self, outputs: Tensor) -> Continuous:
        if self._distribution == "beta":
            return Betas(*(1 + softplus(outputs)).chunk(2, dim=1))
        if self._has_two_outputs:
            mean, log_std = outputs.chunk(2, dim=1)
            gaussians = Gaussians(mean, (log_std + self._initial_log_std).clamp(*_LOG_STD_RANGE))
        else:
            gaussians = Gaussians(outputs, self.log_std)
        return SquashedGaussians(gaussians) if self._distribution == "tanh" else gaussians

    def _categoricals(self, logits: Tensor, mask: Tensor | None) -> Categoricals | GroupedCategoricals:
        batch = logits.shape[0]
        choices = len(self._counts)
        if mask is not None:
            logits = logits.where(mask, _IMPOSSIBLE)
        if self._groups is not None:
            return self._groups(logits)
        if self._ragged:
            table = logits.new_full((batch, choices * max(self._counts)), _IMPOSSIBLE)
            logits = table.index_copy(1, self.places, logits)
        return Categoricals(logits.reshape(batch, choices, -1).log_softmax(-1))
