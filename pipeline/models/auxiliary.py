"""Auxiliary heads: modules that add a loss of their own, on the features that the policy uses."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from gymnasium import Space
from torch import Tensor, nn

from pipeline.errors import ConfigError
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


class Rows(NamedTuple):
    """What a head learns from, each [T, B, ...]."""

    observation: Any  # as it was returned, nested like its space
    action: Tensor  # flat
    reward: Tensor
    valid: Tensor  # bool; only these rows count
    ended: Tensor  # bool


class Heads(nn.ModuleDict):
    """A model's auxiliary heads, by name."""

    def __init__(self, factories: Mapping[str, HeadFactory], sizes: Sizes) -> None:
        super().__init__()
        for name, build in factories.items():
            head = build(sizes)
            if not isinstance(head, nn.Module) or not callable(getattr(head, "loss", None)):
                raise ConfigError(f"model.auxiliary.{name} must build an nn.Module with a method loss(features, rows).")
            try:
                self[name] = head
            except KeyError as error:
                raise ConfigError(f"model.auxiliary.{name} cannot name a head ({error}). Use another name.") from None

    def metrics(self, features: Features, rows: Rows) -> dict[str, dict[str, Tensor]]:
        """Return each head's `loss` and its other metrics, each [T, B]."""
        found = {}
        for name, head in self.items():
            given = head.loss(features, rows)  # type: ignore[operator]  # checked when it was built
            own = dict(given) if isinstance(given, Mapping) else {"loss": given}
            found[name] = own
            if "loss" not in own or any(getattr(each, "shape", None) != rows.valid.shape for each in own.values()):
                raise ConfigError(
                    f"model.auxiliary.{name}: loss() must give one value per row, {list(rows.valid.shape)}, or a "
                    "dictionary of such tensors with the key 'loss'. Leave the averaging to the learner."
                )
        return found

    def predictions(self, features: Features) -> dict[str, Tensor]:
        """Return the output of each head that defines `forward`."""
        return {name: head(features) for name, head in self.items() if type(head).forward is not nn.Module.forward}
