"""Distributions over continuous actions, whose bounds count as -1 and 1. Each element is independent of the others.

Parameters, noise and actions are [B, size]. Log-probabilities and entropies are [B].
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, distributions
from torch.nn.functional import softplus

_LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)
_LARGEST_ACTION = 1 - 1e-6  # the density of a bounded action is zero or infinite on the bound itself
_ENTROPY_POINTS = 25
_ENTROPY_REACH = 4.5  # standard deviations
_BETA_CELLS = 256
_BETA_REACH = 12.0  # standard deviations, since a tail may fall as slowly as an exponential's


@dataclass
class Gaussians:
    mean: Tensor
    log_std: Tensor  # [size] if it does not depend on the state

    def mode(self) -> Tensor:
        return self.mean

    def sample(self, noise: Tensor) -> Tensor:
        return torch.addcmul(self.mean, (2 * noise - 1).erfinv(), self.log_std.exp(), value=math.sqrt(2))

    def log_prob(self, actions: Tensor) -> Tensor:
        deviations = (actions - self.mean) / self.log_std.exp()
        return -(0.5 * deviations.square() + (self.log_std + _LOG_SQRT_2PI)).sum(-1)

    def entropy(self) -> Tensor:
        return (self.log_std + (0.5 + _LOG_SQRT_2PI)).sum(-1).expand(self.mean.shape[0])

    def describe(self) -> dict[str, Tensor]:
        return {"mean": self.mean, "std": self.log_std.exp().expand_as(self.mean)}

    def to_torch(self, shape: torch.Size) -> distributions.Distribution:
        mean, std = (values.unflatten(0, shape) for values in self.describe().values())
        return distributions.Independent(distributions.Normal(mean, std), 1)


@dataclass
class SquashedGaussians:
    """The tanh of Gaussians (Haarnoja et al., 2018)."""

    inner: Gaussians

    def mode(self) -> Tensor:
        return self.inner.mean.tanh()

    def sample(self, noise: Tensor) -> Tensor:
        return _inside_bounds(self.inner.sample(noise).tanh())

    def sample_with_log_prob(self, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Return actions and their log-probabilities, whose gradients hold even where the tanh rounds to 1."""
        unsquashed = self.inner.sample(noise)
        return unsquashed.tanh(), self._log_prob(unsquashed)

    def log_prob(self, actions: Tensor) -> Tensor:
        return self._log_prob(_inside_bounds(actions).atanh())

    def entropy(self) -> Tensor:
        """Add the mean log-slope of the tanh to the Gaussians' entropy. It has no closed form, so it is integrated."""
        points = torch.linspace(-_ENTROPY_REACH, _ENTROPY_REACH, _ENTROPY_POINTS, device=self.inner.mean.device)
        weights = (-0.5 * points.square()).softmax(0)
        unsquashed = self.inner.mean[..., None] + self.inner.log_std.exp()[..., None] * points  # [B, size, points]
        return self.inner.entropy() + (_log_slope(unsquashed) * weights).sum((1, 2))

    def describe(self) -> dict[str, Tensor]:
        """Return the median, and half of the range that one deviation to either side covers."""
        mean, std = self.inner.describe().values()
        return {"mean": mean.tanh(), "std": ((mean + std).tanh() - (mean - std).tanh()) / 2}

    def to_torch(self, shape: torch.Size) -> distributions.Distribution:
        return distributions.TransformedDistribution(self.inner.to_torch(shape), distributions.TanhTransform())

    def _log_prob(self, unsquashed: Tensor) -> Tensor:
        return self.inner.log_prob(unsquashed) - _log_slope(unsquashed).sum(-1)


@dataclass
class Betas:
    """Beta distributions that are stretched from -1 to 1 (Chou et al., 2017). Both parameters are at least 1."""

    alpha: Tensor
    beta: Tensor

    def mode(self) -> Tensor:
        """Return the mean, since the mode of a nearly flat density jumps from one bound to the other."""
        return (self.alpha - self.beta) / (self.alpha + self.beta)

    def sample(self, noise: Tensor) -> Tensor:
        """Invert the cumulative distribution, which torch lacks, on a grid of logits around the likeliest one."""
        centre = (self.alpha / self.beta).log()
        cell = (1 / self.alpha + 1 / self.beta).sqrt() * (2 * _BETA_REACH / _BETA_CELLS)
        offsets = torch.arange(_BETA_CELLS, device=noise.device) + (1 - _BETA_CELLS) / 2
        logits = centre[..., None] + cell[..., None] * offsets  # [B, size, cells]
        masses = (-self.alpha[..., None] * softplus(-logits) - self.beta[..., None] * softplus(logits)).softmax(-1)
        cumulative = masses.cumsum(-1)
        wanted = noise[..., None] * cumulative[..., -1:]
        shares_below = ((wanted - cumulative) / masses.clamp(min=1e-30) + 1).clamp(0, 1)  # of each cell
        logit = centre + cell * (shares_below.sum(-1) - _BETA_CELLS / 2)
        return _inside_bounds((logit / 2).tanh())

    def log_prob(self, actions: Tensor) -> Tensor:
        actions = _inside_bounds(actions)
        powers = (self.alpha - 1) * actions.log1p() + (self.beta - 1) * (-actions).log1p()
        return (powers - (self.alpha + self.beta - 1) * math.log(2) - self._log_beta_function()).sum(-1)

    def entropy(self) -> Tensor:
        total = self.alpha + self.beta
        own_terms = (self.alpha - 1) * self.alpha.digamma() + (self.beta - 1) * self.beta.digamma()
        return (self._log_beta_function() - own_terms + (total - 2) * total.digamma() + math.log(2)).sum(-1)

    def describe(self) -> dict[str, Tensor]:
        total = self.alpha + self.beta
        return {"mean": self.mode(), "std": 2 * (self.alpha * self.beta / (total + 1)).sqrt() / total}

    def to_torch(self, shape: torch.Size) -> distributions.Distribution:
        unit = distributions.Beta(self.alpha.unflatten(0, shape), self.beta.unflatten(0, shape))
        stretch = distributions.AffineTransform(-1.0, 2.0)
        return distributions.TransformedDistribution(distributions.Independent(unit, 1), stretch)

    def _log_beta_function(self) -> Tensor:
        return self.alpha.lgamma() + self.beta.lgamma() - (self.alpha + self.beta).lgamma()


Continuous = Gaussians | SquashedGaussians | Betas


def _inside_bounds(actions: Tensor) -> Tensor:
    return actions.clamp(-_LARGEST_ACTION, _LARGEST_ACTION)


def _log_slope(unsquashed: Tensor) -> Tensor:
    """Return log(1 - tanh(x)^2), in a form that stays finite."""
    return 2 * (math.log(2) - unsquashed - softplus(-2 * unsquashed))
