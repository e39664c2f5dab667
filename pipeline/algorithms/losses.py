"""Losses. Every tensor is [T, B]; `weights` is 0 where a row is not valid and sums to 1 over the rest."""

import torch
from torch import Tensor


def mean_weights(valid: Tensor) -> Tensor:
    """Return the weights of a mean over the valid rows. With none valid they are zero, so the batch teaches nothing."""
    return valid / valid.sum().clamp(min=1)


def average(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum()


def variance(values: Tensor, weights: Tensor) -> Tensor:
    return average((values - average(values, weights)).square(), weights)


def standardized(values: Tensor, weights: Tensor) -> Tensor:
    centred = values - average(values, weights)
    return centred / (average(centred.square(), weights).sqrt() + 1e-8)


def clipped_policy_loss(ratios: Tensor, advantages: Tensor, clip: float, weights: Tensor) -> Tensor:
    """PPO's objective (Schulman et al., 2017)."""
    gains = torch.minimum(ratios * advantages, ratios.clamp(1 - clip, 1 + clip) * advantages)
    return -average(gains, weights)


def policy_gradient_loss(log_probs: Tensor, advantages: Tensor, weights: Tensor) -> Tensor:
    return -average(log_probs * advantages, weights)


def value_loss(values: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    return average((values - targets).square(), weights)


def clipped_values(values: Tensor, old_values: Tensor, clip: float) -> Tensor:
    """Stable-Baselines3's value clipping: a value that has moved further than `clip` gets no gradient."""
    return old_values + (values - old_values).clamp(-clip, clip)


def explained_variance(values: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """Return 1 for values that differ from their targets by a constant, and 0 for values that are a constant."""
    return 1 - variance(targets - values, weights) / variance(targets, weights).clamp(min=1e-8)
