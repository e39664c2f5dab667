"""Sequences of rows, as tensors."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from torch import Tensor

BONUS = "bonus"  # the key in `Batch.extras` of what auxiliary heads add to the rewards that are trained on
ROW_FIELDS = ("mask", "valid", "first", "action", "value", "version", "reward", "terminated", "ended", "next_value")


@dataclass(frozen=True)
class Batch:
    """B sequences of T steps, and the observation of row T, which follows them.

    Each tensor is [T, B, ...] unless its comment says otherwise. `actor.layout` says what the fields mean.
    """

    observations: list[Tensor]  # one per leaf
    initial_state: Tensor  # [B, S]
    mask: Tensor  # its last axis is empty without action masks
    valid: Tensor
    first: Tensor
    action: Tensor
    value: Tensor
    version: Tensor
    reward: Tensor
    terminated: Tensor
    ended: Tensor
    next_value: Tensor
    extras: dict[str, Tensor]  # the further outputs that the model declares
    last_observations: list[Tensor]  # [1, B, ...] per leaf: row T
    last_mask: Tensor  # [1, B, ...]
    spare_rows: bool  # whether a final observation has a row of its own, which is not valid
    # Without spare rows, and only if the algorithm asks for them: per leaf, what each truncated step returned.
    final_observations: list[Tensor] = field(default_factory=list)
    agents: Tensor | None = None  # [B], the number of each sequence's agent
    gaps: bool = False  # without spare rows: whether a blank row that is not valid follows each episode's end

    def __getitem__(self, name: str) -> Any:
        """Return a field or a property by its name, as in a callback's `locals["batch"]["reward"]`."""
        if not isinstance(name, str) or not hasattr(self, name):
            raise KeyError(name)
        return getattr(self, name)

    @property
    def log_prob(self) -> Tensor:
        """The log-probability of each action under the weights that took it, if the model gives one."""
        return self.extras["log_prob"]

    @property
    def legal(self) -> Tensor | None:
        """The action masks as a model takes them, which is None if the environment gives none."""
        return self.mask if self.mask.shape[-1] else None

    @property
    def resets_follow_unused_rows(self) -> bool:
        """Whether a core may use its `unroll_with_spare_rows`."""
        return self.spare_rows or self.gaps

    @property
    def has_next(self) -> Tensor:
        """[T, B] bool: whether `next_observations` has what the step returned.

        Where a final observation is not kept after a truncation, `next_value` is its value.
        """
        if self.spare_rows:
            return self.valid
        return self.valid & ~(self.terminated if self.final_observations else self.ended)

    @property
    def next_observations(self) -> list[Tensor]:
        """The observation that each step returned, wherever `has_next`."""
        leaves = [
            self._next_rows(rows, last) for rows, last in zip(self.observations, self.last_observations, strict=True)
        ]
        if not self.final_observations:
            return leaves
        truncated = self.ended & ~self.terminated
        return [
            final.where(like_rows(truncated, final), leaf)
            for final, leaf in zip(self.final_observations, leaves, strict=True)
        ]

    @property
    def next_mask(self) -> Tensor:
        """The action mask that goes with `next_observations`."""
        return self._next_rows(self.mask, self.last_mask)

    def trained_rewards(self, clip: float | None) -> Tensor:
        """Return the rewards, clipped to plus or minus `clip`, with any bonuses added."""
        rewards = self.reward if clip is None else self.reward.clamp(-clip, clip)
        return rewards + self.extras[BONUS] if BONUS in self.extras else rewards

    def tensors(self) -> list[Tensor]:
        return [
            *self.observations,
            self.initial_state,
            *(getattr(self, name) for name in ROW_FIELDS),
            *self.extras.values(),
            *self.last_observations,
            self.last_mask,
            *self.final_observations,
            *([] if self.agents is None else [self.agents]),
        ]

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        """Return a batch with `change` applied to every tensor."""
        return self._changed(change, change)

    def select(self, sequences: Tensor) -> Self:
        """Return a copy of the sequences with these indices."""
        return self._changed(lambda rows: rows.index_select(1, sequences), lambda each: each.index_select(0, sequences))

    def to(self, device: torch.device) -> Self:
        """Return the batch on a device. The copies block, so this batch may be overwritten on return."""
        return self if self.valid.device == device else self.map(lambda tensor: tensor.to(device))

    def load(self, source: Self) -> None:
        """Copy another batch into this one. The copies are queued on the current stream, if either is on a GPU."""
        for own, other in zip(self.tensors(), source.tensors(), strict=True):
            own.copy_(other, non_blocking=True)

    def _changed(self, change: Callable[[Tensor], Tensor], change_sequences: Callable[[Tensor], Tensor]) -> Self:
        """Apply `change` to the tensors that are [T, B, ...], and `change_sequences` to those that are [B, ...]."""
        return replace(
            self,
            observations=[change(leaf) for leaf in self.observations],
            initial_state=change_sequences(self.initial_state),
            agents=None if self.agents is None else change_sequences(self.agents),
            final_observations=[change(leaf) for leaf in self.final_observations],
            extras={name: change(rows) for name, rows in self.extras.items()},
            last_observations=[change(leaf) for leaf in self.last_observations],
            last_mask=change(self.last_mask),
            **{name: change(getattr(self, name)) for name in ROW_FIELDS},  # type: ignore[arg-type]
        )

    def _next_rows(self, rows: Tensor, last: Tensor) -> Tensor:
        following = torch.cat([rows[1:], last])
        if self.spare_rows:
            return following
        # An agent of a game may not have filled its column. Its next observation is then in row T too.
        is_filled = torch.cat([self.valid[1:], self.valid[-1:]])
        return following.where(like_rows(is_filled, rows), last)


def like_rows(flags: Tensor, rows: Tensor) -> Tensor:
    """Return [T, B] flags with as many further axes of size 1 as `rows` has."""
    return flags.view(*flags.shape, *[1] * (rows.ndim - 2))
