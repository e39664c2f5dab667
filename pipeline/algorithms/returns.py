"""Value targets and advantages. Every tensor is [T, B], and row t is about the step taken from it."""

from typing import NamedTuple

import torch
from torch import Tensor


class Steps(NamedTuple):
    """The transitions of a batch."""

    rewards: Tensor
    values: Tensor
    next_values: Tensor  # of the observation that the step returned; 0 after a termination
    continues: Tensor  # bool: row t + 1 is the same episode's next step. False in the last row


class Estimate(NamedTuple):
    targets: Tensor  # for the value
    advantages: Tensor


def link_steps(
    rewards: Tensor,
    values: Tensor,  # the learner's own
    bootstrap: Tensor,  # the predictor's value of the observation that the step returned
    valid: Tensor,  # bool
    terminated: Tensor,  # bool
    ended: Tensor,  # bool, terminated or truncated
) -> Steps:
    """Chain the rows of each episode. A chain that stops short of a termination ends in the predictor's value."""
    continues = _next_row(valid) & ~ended
    next_values = torch.where(continues, _next_row(values), bootstrap * ~terminated)
    return Steps(rewards, values, next_values, continues)


def gae(steps: Steps, gamma: float, lambda_: float) -> Estimate:
    """Generalised advantage estimation (Schulman et al., 2016)."""
    advantages = _discounted_sums(_td_errors(steps, gamma), steps.continues * (gamma * lambda_))
    return Estimate(steps.values + advantages, advantages)


def n_step(steps: Steps, gamma: float) -> Estimate:
    """GA3C's returns: discounted backwards from the value at which the episode or the rollout stops."""
    last_values = steps.next_values * ~steps.continues
    targets = _discounted_sums(steps.rewards + gamma * last_values, steps.continues * gamma)
    return Estimate(targets, targets - steps.values)


def vtrace(steps: Steps, ratios: Tensor, gamma: float, lambda_: float, max_rho: float, max_c: float) -> Estimate:
    """V-trace (Espeholt et al., 2018). `ratios` is the learner's probability over the actor's.

    The advantages are not yet weighted by rho: the policy loss brings its own importance weight.
    """
    td_errors = _td_errors(steps, gamma)
    decays = steps.continues * (gamma * lambda_) * ratios.clamp(max=max_c)
    corrections = _discounted_sums(ratios.clamp(max=max_rho) * td_errors, decays)
    advantages = td_errors + gamma * steps.continues * _next_row(corrections)
    return Estimate(steps.values + corrections, advantages)


def _td_errors(steps: Steps, gamma: float) -> Tensor:
    return steps.rewards + gamma * steps.next_values - steps.values


def _next_row(rows: Tensor) -> Tensor:
    return torch.cat([rows[1:], torch.zeros_like(rows[:1])])


def _discounted_sums(terms: Tensor, decays: Tensor) -> Tensor:
    """Solve x[t] = terms[t] + decays[t] * x[t + 1] in log2(T) passes, each of which doubles the reach."""
    sums = terms.clone()
    decays = decays[:-1].to(terms.dtype)  # [T - reach, B]
    reach = 1
    while reach < len(terms):
        sums[:-reach].add_(decays * sums[reach:])
        decays = decays[:-reach] * decays[reach:]
        reach *= 2
    return sums
