"""Normalisers. Their statistics are buffers, so they travel with the weights."""

from collections.abc import Callable

import torch
from gymnasium.spaces import Box, MultiBinary
from torch import Tensor, nn

from pipeline.envs.images import as_image, brightest
from pipeline.envs.spaces import Leaf

_CLIP = 10.0  # standard deviations
_MOMENTS_CHUNK = 2**20  # elements; they are copied as float64

AllReduce = Callable[[Tensor], None]  # replaces a tensor by its sum over all ranks


class RunningMoments(nn.Module):
    """Mean and variance of everything seen so far. An axis of size 1 in `shape` shares one statistic."""

    count: Tensor
    mean: Tensor
    variance: Tensor
    shift: Tensor
    scale: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(shape, dtype=torch.float64))
        self.register_buffer("variance", torch.ones(shape, dtype=torch.float64))
        # The same in float32, ready to apply.
        self.register_buffer("shift", torch.zeros(shape))
        self.register_buffer("scale", torch.ones(shape))
        self._shared_axes = [axis for axis, size in enumerate(shape) if size == 1]

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.shift).div_(self.scale)

    def undo(self, normalized: Tensor) -> Tensor:
        return torch.addcmul(self.shift, normalized, self.scale)

    @torch.no_grad()
    def update(
        self,
        values: Tensor,  # [N, *shape]
        valid: Tensor,  # [N] bool
        all_reduce: AllReduce | None = None,
    ) -> None:
        """Add the valid rows by Chan's parallel update. They are weighted and not selected, so shapes stay static."""
        weights = valid.double()
        offsets = values.double() - self.mean
        added = weights.sum()
        sums = torch.stack([self._total(weights, offsets), self._total(weights, offsets.square())])
        if all_reduce:
            packet = torch.cat([added[None], sums.flatten()])
            all_reduce(packet)
            added = packet[0]
            sums = packet[1:].view_as(sums)
        count = self.count + added
        divisor = count.clamp(min=1)
        step, squares = sums / divisor
        variance = self.variance * (1 - added / divisor) + squares - step.square()
        # A diverged value must not spoil the statistics of the checkpoint that is saved next.
        is_finite = variance.isfinite().all()
        self.count.copy_(count)
        self.mean.add_(step.where(is_finite, 0))
        self.variance.copy_(variance.clamp(min=0).where(is_finite, self.variance))
        self.shift.copy_(self.mean)
        self.scale.copy_((self.variance + 1e-8).sqrt())

    def _total(self, weights: Tensor, terms: Tensor) -> Tensor:
        total = (weights @ terms.reshape(len(terms), -1)).view(terms.shape[1:])
        return total.mean(self._shared_axes, keepdim=True) if self._shared_axes else total


class Standardize(nn.Module):
    """Subtracts the running mean, divides by the running deviation, and clips."""

    def __init__(self, shape: tuple[int, ...], from_first_rows: bool = False) -> None:
        """`from_first_rows` is for images of pixels, which are large and much like the ones that follow them."""
        super().__init__()
        self.moments = RunningMoments(shape)
        self._rows = slice(1 if from_first_rows else None)

    def update(
        self,
        values: Tensor,  # [T, B, ...]
        valid: Tensor,  # [T, B] bool
        all_reduce: AllReduce | None,
    ) -> None:
        values = values[self._rows].flatten(0, 1)
        valid = valid[self._rows].flatten()
        rows = max(1, _MOMENTS_CHUNK // max(1, values[0].numel()))
        for part, used in zip(values.split(rows), valid.split(rows), strict=True):
            self.moments.update(part, used, all_reduce)

    def forward(self, values: Tensor) -> Tensor:
        return self.moments(values.float()).clamp_(-_CLIP, _CLIP)


class Rescale(nn.Module):
    """Converts to float32, and multiplies by a constant."""

    def __init__(self, factor: float) -> None:
        super().__init__()
        self._factor = factor

    def forward(self, values: Tensor) -> Tensor:
        return values.to(torch.float32, copy=True).mul_(self._factor)


class OneHot(nn.Module):
    """Encodes choices: [B, ...] -> [B, sum of their counts]."""

    offsets: Tensor

    def __init__(self, leaf: Leaf) -> None:
        super().__init__()
        lowest, counts = (torch.tensor(array).flatten() for array in leaf.choices())
        self.register_buffer("offsets", counts.cumsum(0) - counts - lowest, persistent=False)
        self._width = int(leaf.choices()[1].sum())

    def forward(self, values: Tensor) -> Tensor:
        # Clamped because a padded row holds zeros, which need not be in the space.
        places = (values.reshape(values.shape[0], -1) + self.offsets).clamp_(0, self._width - 1)
        return torch.zeros(values.shape[0], self._width, device=values.device).scatter_(1, places, 1.0)


def leaf_normalizer(
    leaf: Leaf, standardize: bool, keep_bytes: bool = False, by_pixel: bool = False, images: str = "by_shape"
) -> nn.Module:
    """Return a module from a stored leaf to float32. `keep_bytes` leaves pixels to the convolutional encoder."""
    if isinstance(leaf.space, MultiBinary):
        return Rescale(1.0)
    if not isinstance(leaf.space, Box):
        return OneHot(leaf)
    image = as_image(leaf, images)
    if image and image.pixels:
        if by_pixel:
            return Standardize(leaf.shape, from_first_rows=True)
        return nn.Identity() if keep_bytes else Rescale(1 / brightest(leaf))
    if not standardize:
        return Rescale(1.0)
    shape = list(leaf.shape)
    if image and not image.mixed_units:  # by channel: a convolution must see the same thing in every place
        shape[image.height_axis : image.height_axis + 2] = 1, 1
    return Standardize(tuple(shape))
