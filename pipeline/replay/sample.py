"""What one gradient step of an off-policy algorithm learns from, and drawing that from a buffer."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from pipeline.config.schema import AlgoConfig
from pipeline.replay.buffer import ReplayBuffer
from pipeline.replay.layout import MOST_ROWS_PER_STEP

_NOISE_BITS = 23


@dataclass(frozen=True)
class Sample:
    """B sequences of R rows: `burn_in` rows that only refresh the state, L rows that are trained on, and one more.

    For a model without a state, L is 1, and the row after it is the one from which its target bootstraps.
    """

    burn_in: int
    state: Tensor  # [B, S], from before row 0
    # These are [R, B, ...].
    observations: list[Tensor]
    mask: Tensor  # its last axis is empty without action masks
    first: Tensor
    action: Tensor
    reward: Tensor  # as the core is given it
    # These are [L, B, ...].
    valid: Tensor
    ended: Tensor
    weights: Tensor  # of a mean over the valid rows, times their importance weights
    returns: Tensor  # the discounted sum of up to n rewards
    discounts: Tensor  # of the value that follows those rewards; 0 after a termination
    next_rows: Tensor  # where that value is taken, counted from the first row after the burn-in
    noise: Tensor  # uniform in (0, 1)

    def trained(self, rows: Tensor) -> Tensor:
        """Pick the rows that are trained on: [R, B, ...] -> [L, B, ...]."""
        return rows[self.burn_in : -1]

    def following(self, rows: Tensor) -> Tensor:
        """Pick the row that each target bootstraps from, of those after the burn-in: [L + 1, B, F] -> [L, B, F]."""
        return rows.gather(0, self.next_rows[..., None].expand(-1, -1, rows.shape[-1]))

    def tensors(self) -> list[Tensor]:
        return [*self.observations, *(value for value in vars(self).values() if isinstance(value, Tensor))]

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        changed = {name: change(value) for name, value in vars(self).items() if isinstance(value, Tensor)}
        return replace(self, observations=[change(leaf) for leaf in self.observations], **changed)  # type: ignore[arg-type]

    def load(self, source: Self) -> None:
        for own, other in zip(self.tensors(), source.tensors(), strict=True):
            own.copy_(other, non_blocking=True)


class NStep(NamedTuple):
    """The fields of a `Sample` that have these names."""

    returns: np.ndarray
    discounts: np.ndarray
    next_rows: np.ndarray


def n_step_returns(
    rewards: np.ndarray,  # [R, B]
    valid: np.ndarray,  # [R, B] bool. A row that is not valid follows each episode's end
    terminated: np.ndarray,  # [R, B] bool
    gamma: float,
    n: int,
    rows: int,  # how many rows to do it for; at most R - 1
) -> NStep:
    """Sum up to n rewards from each row on. A sum stops early at an episode's end, and before the last row."""
    last = len(valid) - 1
    returns = np.zeros((rows, valid.shape[1]), np.float32)
    discounts = np.ones_like(returns)
    next_rows = np.zeros(returns.shape, np.int64) + np.arange(rows)[:, None]
    goes_on = np.ones(returns.shape, bool)
    for ahead in range(min(n, last)):
        sources = np.arange(ahead, ahead + rows).clip(max=last)
        goes_on &= valid[sources] & (sources < last)[:, None]
        returns += goes_on * discounts * rewards[sources]
        discounts[goes_on] *= gamma * ~terminated[sources][goes_on]
        next_rows += goes_on
    return NStep(returns, discounts, next_rows)


def draw_sample(
    buffer: ReplayBuffer,
    starts: np.ndarray,  # [B] positions
    importance: np.ndarray,  # [B]
    algo: AlgoConfig,
    noise_size: int,
    random: np.random.Generator,
) -> Sample:
    columns = buffer.rows.columns
    if buffer.layout.state_size:
        burn_in = algo.burn_in
        # With the rows that an episode's end adds, so that no step falls between two sequences each time.
        length = buffer.layout.rollout + MOST_ROWS_PER_STEP - 1
        rows = buffer.follow(starts, burn_in + length + 1)
    else:
        burn_in = 0
        length = 1
        rows = buffer.follow(starts, algo.n_step + 1)
    later = rows[burn_in:]
    rewards = columns["reward"][later]
    if algo.reward_clip is not None:
        rewards = rewards.clip(-algo.reward_clip, algo.reward_clip)
    valid = columns["valid"][later]
    returns, discounts, next_rows = n_step_returns(
        rewards + columns["bonus"][later], valid, columns["terminated"][later], algo.gamma, algo.n_step, length
    )
    if not buffer.layout.state_size:  # the network need not see the rows in between
        rows = np.concatenate([rows[:1], np.take_along_axis(rows, next_rows, axis=0)])
        next_rows = np.ones_like(next_rows)
    valid = valid[:length]
    bits = random.integers(2**_NOISE_BITS, size=(*valid.shape, noise_size))
    arrays = {
        "state": buffer.starts.columns["state"][starts],
        **{name: columns[name][rows] for name in ("mask", "first", "action", "reward")},
        "valid": valid,
        "ended": columns["ended"][later[:length]],
        "weights": (valid * importance / max(1, valid.sum())).astype(np.float32),
        "returns": returns,
        "discounts": discounts,
        "next_rows": next_rows,
        "noise": ((bits + 0.5) / 2**_NOISE_BITS).astype(np.float32),
    }
    # Copied into memory that torch has aligned: numpy's alignment varies, and can change the last bits of a product.
    return Sample(
        burn_in=burn_in,
        observations=[torch.tensor(leaf) for leaf in buffer.observations(rows)],
        **{name: torch.tensor(array) for name, array in arrays.items()},
    )
