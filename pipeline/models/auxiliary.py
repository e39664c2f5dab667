"""Auxiliary heads: modules that add a loss or a reward of their own, from the features that the policy uses."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple, Self

import torch
from gymnasium import Space
from torch import Tensor, nn

from pipeline.errors import ConfigError, TrainingError
from pipeline.models.distributions import Distribution
from pipeline.models.extension import HoldsExtensions
from pipeline.models.spec import HeadFactory


class Sizes(NamedTuple):
    """What a head is built from."""

    observation_space: Space  # with its targets
    action_space: Space
    encoder: int
    core: int


class Features(NamedTuple):
    """What a head reads from the network: [T, B, ...] for a loss, and [B, ...] for a prediction."""

    encoder: Tensor
    core: Tensor  # the memory core's output; without one, the encoder's again


class PolicyFeatures(Features):
    """The features of sequences, with what an actor-critic makes of them. It still unpacks as a pair."""

    # Each is [T, B], or None if the network is not an actor-critic.
    log_prob: Tensor | None = None  # of the action that was taken
    entropy: Tensor | None = None
    value: Tensor | None = None  # in the rewards' units
    _policy: Distribution | None = None

    def with_policy(self, policy: Distribution, log_prob: Tensor, entropy: Tensor, value: Tensor) -> Self:
        self._policy = policy
        self.log_prob = log_prob
        self.entropy = entropy
        self.value = value
        return self

    @cached_property
    def distribution(self) -> torch.distributions.Distribution | None:
        """The policy, with the batch shape [T, B]. It is None where actions are partly discrete and partly not."""
        return self._policy.to_torch(self.core.shape[:2]) if self._policy else None


class Rows(NamedTuple):
    """What a head learns from, each [T, B, ...]."""

    observation: Any  # as it was returned, nested like its space
    action: Tensor  # flat
    reward: Tensor
    valid: Tensor  # bool; only these rows count
    ended: Tensor  # bool


class TrainingRows(Rows):
    """Rows with whatever else the algorithm knows of them, and None for the rest. It still unpacks as five fields."""

    first: Tensor | None = None  # bool: memory is reset before this row
    state: Tensor | None = None  # [B, S], from before row 0
    mask: Tensor | None = None  # bool: the legal actions
    next_observation: Any = None  # for a bonus: what the step returned, or where that is not kept, `observation`
    old_log_prob: Tensor | None = None  # of the action, under the weights that took it
    advantage: Tensor | None = None  # in the rewards' units
    returns: Tensor | None = None  # the value's target, likewise

    def knowing(self, **fields: Any) -> Self:
        vars(self).update(fields)
        return self


class Heads(nn.ModuleDict, HoldsExtensions):
    """A model's auxiliary heads, by name."""

    def __init__(self, factories: Mapping[str, HeadFactory], sizes: Sizes) -> None:
        super().__init__()
        for name, build in factories.items():
            head = build(sizes)
            if not isinstance(head, nn.Module) or not (_defines(head, "loss") or _defines(head, "bonus")):
                raise ConfigError(
                    f"model.auxiliary.{name} must build an nn.Module with a method loss(features, rows), "
                    "bonus(features, rows) or both."
                )
            try:
                self[name] = head
            except KeyError as error:
                raise ConfigError(f"model.auxiliary.{name} cannot name a head ({error}). Use another name.") from None

    def held(self) -> list[nn.Module]:
        return list(self.values())

    @property
    def give_bonus(self) -> bool:
        return bool(self._defining("bonus"))

    def metrics(self, features: Features, rows: Rows) -> dict[str, dict[str, Tensor]]:
        """Return each head's `loss` and its other metrics, each [T, B]."""
        found = {}
        for name, head in self._defining("loss").items():
            given = head.loss(features, rows)
            own = dict(given) if isinstance(given, Mapping) else {"loss": given}
            found[name] = own
            if "loss" not in own or any(getattr(each, "shape", None) != rows.valid.shape for each in own.values()):
                raise ConfigError(
                    f"model.auxiliary.{name}: loss() must give one value per row, {list(rows.valid.shape)}, or a "
                    "dictionary of such tensors with the key 'loss'. Leave the averaging to the learner."
                )
        return found

    def bonuses(self, features: Features, rows: Rows) -> dict[str, Tensor]:
        """Return each head's bonus, [T, B], which is zero where a row is not valid."""
        found = {}
        for name, head in self._defining("bonus").items():
            given = head.bonus(features, rows)
            if not isinstance(given, Tensor) or given.shape != rows.valid.shape:
                raise ConfigError(
                    f"model.auxiliary.{name}: bonus() must give one value per row, {list(rows.valid.shape)}."
                )
            found[name] = given.float().where(rows.valid, 0)
            if not found[name].isfinite().all():
                raise TrainingError(f"model.auxiliary.{name}: bonus() gave NaN or infinity. Have it give numbers.")
        return found

    def predictions(self, features: Features) -> dict[str, Tensor]:
        """Return the output of each head that defines `forward`."""
        return {name: head(features) for name, head in self.items() if type(head).forward is not nn.Module.forward}

    def _defining(self, method: str) -> dict[str, Any]:
        return {name: head for name, head in self.items() if _defines(head, method)}


def _defines(head: nn.Module, method: str) -> bool:
    """Return whether the head has that method. A layer that happens to have its name is no method."""
    found = getattr(head, method, None)
    return callable(found) and (method == "loss" or not isinstance(found, nn.Module))
