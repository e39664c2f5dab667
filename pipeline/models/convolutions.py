"""The encoder of images."""

import torch
from torch import Tensor, nn

from pipeline.envs.images import Image
from pipeline.models.kernels import Linear
from pipeline.models.layers import initialized, join

_NATURE_CNN = [(32, 8, 4, 0), (64, 4, 2, 0), (64, 3, 1, 0)]  # channels, kernel, stride, padding
_SMALL_CNN = [(16, 8, 4, 2), (32, 4, 2, 2)]  # A3C's, padded to the sizes that TensorFlow's SAME gives at 84x84
_SMALLEST_FOR_NATURE_CNN = 36
_LARGEST_FEATURE_MAP = 128  # places; the dense layer grows with them
# The learner on a CPU convolves a few images at a time. More overflow the cache, and fewer spend their time in calls.
_LEAST_CHUNK = 32  # images
_CHUNK_PIXELS = 2**14


class ConvEncoder(nn.Module):
    """The Nature CNN (Mnih et al., 2015) or A3C's, with finer kernels for small images and more layers for large."""

    def __init__(self, image: Image, features: int, brightest: int, small: bool = False) -> None:
        """Build an encoder of normalised floats, or of an image's pixels, which it divides by `brightest`."""
        super().__init__()
        self._image = image
        self._scale = 1 / brightest
        self._chunk = max(_LEAST_CHUNK, _CHUNK_PIXELS // (image.height * image.width))
        large = min(image.height, image.width) >= _SMALLEST_FOR_NATURE_CNN
        plan = list(_SMALL_CNN if small else _NATURE_CNN) if large else [(16, 3, 1, 1), (32, 3, 2, 1)]
        layers: list[nn.Module] = []
        channels = image.channels
        height = image.height
        width = image.width
        while plan or height * width > _LARGEST_FEATURE_MAP:
            outputs, kernel, stride, padding = plan.pop(0) if plan else (64, 3, 2, 1)
            layers += [
                initialized(nn.Conv2d(channels, outputs, kernel, stride, padding)),
                nn.ReLU(inplace=True),
            ]
            height, width = ((side + 2 * padding - kernel) // stride + 1 for side in (height, width))
            channels = outputs
        # Twice as fast as the default layout on a CPU, and what tensor cores want.
        self.convolutions = nn.Sequential(*layers).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.dense = initialized(Linear(channels * height * width, features))
        # Without it, a depth loss soon turns a few units into large constants, which jam an LSTM, and kills the rest.
        self.norm = nn.LayerNorm(features, elementwise_affine=False) if small else nn.Identity()

    def forward(self, images: Tensor) -> Tensor:
        chunks = images.split(self._chunk) if images.is_cpu and torch.is_grad_enabled() else [images]
        maps = [self._convolve(self._channels_last(chunk)).permute(0, 2, 3, 1).flatten(1) for chunk in chunks]
        return self.norm(self.dense(join(maps, dim=0))).relu_()

    def _channels_last(self, images: Tensor) -> Tensor:
        """Rearrange images: [B, ...] as stored -> [B, C, H, W], with the channels adjacent in memory."""
        image = self._image
        axis = image.height_axis + 1
        if axis == images.ndim - 2:  # a permuted copy is slower
            hwc = torch.stack(images.reshape(-1, image.channels, image.height, image.width).unbind(1), dim=-1)
        else:
            hwc = images.movedim((axis, axis + 1), (1, 2)).reshape(-1, image.height, image.width, image.channels)
        return hwc.contiguous().permute(0, 3, 1, 2)

    def _convolve(self, images: Tensor) -> Tensor:
        if images.is_floating_point():
            return self.convolutions(images)
        floats = self._as_floats(images)
        if not (images.is_cpu and torch.is_grad_enabled()):
            return self.convolutions(floats)
        # The backward pass converts the bytes again. Kept as floats, they would be most of the learner's memory.
        address = floats.data_ptr()
        with torch.autograd.graph.saved_tensors_hooks(
            lambda saved: None if saved.data_ptr() == address else saved.detach(),
            lambda packed: self._as_floats(images) if packed is None else packed,
        ):
            return self.convolutions(floats)

    def _as_floats(self, pixels: Tensor) -> Tensor:
        return pixels.float().mul_(self._scale)
