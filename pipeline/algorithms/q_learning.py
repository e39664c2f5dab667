"""The targets and losses of R2D2 and SAC. Tensors have one entry per row unless a comment says otherwise.

`weights` is 0 where a row is not valid, and is that of a mean over the rest, times any importance weights.
"""

from torch import Tensor

from pipeline.algorithms.losses import average
from pipeline.models.q_network import rescale, unrescale

_SHARE_OF_LARGEST = 0.9  # in a sequence's priority; the rest is its mean error


def rescaled_targets(returns: Tensor, discounts: Tensor, next_rescaled_q: Tensor) -> Tensor:
    """R2D2's n-step targets (Kapturowski et al., 2019)."""
    return rescale(returns + discounts * unrescale(next_rescaled_q))


def soft_targets(
    returns: Tensor,
    discounts: Tensor,
    next_q: Tensor,  # [critics, rows], of an action that the policy samples there
    next_log_probs: Tensor,
    temperature: Tensor,
) -> Tensor:
    """SAC's targets (Haarnoja et al., 2018)."""
    return returns + discounts * (next_q.amin(0) - temperature * next_log_probs)


def td_loss(errors: Tensor, weights: Tensor) -> Tensor:
    """Half of the mean squared error. With a leading axis of critics, it is the sum of theirs."""
    return 0.5 * average(errors.square(), weights)


def soft_policy_loss(
    q: Tensor,  # [critics, rows], with gradients through the sampled actions
    log_probs: Tensor,
    temperature: Tensor,
    weights: Tensor,
) -> Tensor:
    return average(temperature * log_probs - q.amin(0), weights)


def temperature_loss(log_temperature: Tensor, log_probs: Tensor, target_entropy: float, weights: Tensor) -> Tensor:
    """A loss whose gradient lowers the temperature while the entropy is above its target."""
    return -log_temperature * average(log_probs + target_entropy, weights)


def sequence_priorities(
    errors: Tensor,  # [L, B]
    valid: Tensor,  # [L, B] bool
) -> Tensor:  # [B]
    """Mix each sequence's largest and mean error.

    One with no valid row, whose rows after the burn-in have not come yet, gets the mean priority of the others.
    """
    sizes = errors.abs() * valid
    counts = valid.sum(0)
    priorities = _SHARE_OF_LARGEST * sizes.amax(0) + (1 - _SHARE_OF_LARGEST) * sizes.sum(0) / counts.clamp(min=1)
    return priorities.where(counts > 0, priorities.sum() / (counts > 0).sum().clamp(min=1))
