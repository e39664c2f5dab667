"""A model's parameters as one vector, so that copying, clipping and optimising them are a few operations."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from pipeline.accel.cuda import to_host

_PARAMETERS = " parameters"  # no buffer's name has a space
_ALIGNMENT = 16  # floats


def is_extensions(name: str) -> bool:
    """Whether a tensor of that name belongs to a user's encoder or to an auxiliary head."""
    return ".encoder.module." in name or name.startswith("auxiliary.")


def all_finite(weights: Mapping[str, np.ndarray]) -> bool:
    """Whether all are finite. A user's encoder may hold infinities on purpose, as attention masks do."""
    return all(
        not np.isnan(array).any() if is_extensions(name) else np.isfinite(array).all()
        for name, array in weights.items()
    )


class FlatWeights:
    """Moves the parameters of `model` into `self.parameters`. Do not change the model's device after that."""

    def __init__(self, model: nn.Module) -> None:
        self._own = list(model.parameters())
        self._names = [name for name, _ in model.named_parameters()]
        self._buffers = [
            (f"{prefix}.{name}", module, name)
            for prefix, module in model.named_modules()
            for name, _ in module.named_buffers(recurse=False)
        ]
        sizes = [-(-parameter.numel() // _ALIGNMENT) * _ALIGNMENT for parameter in self._own]
        self._offsets = np.cumsum([0, *sizes[:-1]]).tolist()
        self.parameters = torch.zeros(sum(sizes), device=self._own[0].device)
        for parameter, view in zip(self._own, self.views(self.parameters), strict=True):
            parameter.data = view.copy_(parameter.data)

    def views(self, vector: Tensor) -> list[Tensor]:
        """Each parameter's part of a vector like `self.parameters`, in that parameter's memory layout."""
        return [
            vector.as_strided(parameter.shape, torch.empty_like(parameter).stride(), offset)
            for parameter, offset in zip(self._own, self._offsets, strict=True)
        ]

    def attach_gradients(self) -> Tensor:
        """The vector into which `backward` will add."""
        gradients = torch.zeros_like(self.parameters)
        for parameter, view in zip(self._own, self.views(gradients), strict=True):
            parameter.grad = view
        return gradients

    def to_arrays(self) -> dict[str, np.ndarray]:
        """On a CPU these are views."""
        tensors = to_host(self._tensors(), self.parameters.device)
        return {name: tensor.numpy(force=True) for name, tensor in tensors.items()}

    @torch.no_grad()
    def load_arrays(self, arrays: Mapping[str, np.ndarray]) -> None:
        """In place, as CUDA graphs hold the addresses. The arrays are free again on return."""
        for name, tensor in self._tensors().items():
            # CUDA has staged memory that is not page-locked by the time that the call returns.
            tensor.copy_(torch.from_numpy(arrays[name]), non_blocking=True)

    def named(self, arrays: Mapping[str, np.ndarray]) -> dict[str, Tensor]:
        """Views of arrays like those of `to_arrays`, by names that do not depend on how the vector is laid out."""
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        return dict(zip(self._names, self.views(tensors.pop(_PARAMETERS)), strict=True)) | tensors

    def _tensors(self) -> dict[str, Tensor]:
        # Looked up each time, since a user's module may replace a buffer.
        return {
            _PARAMETERS: self.parameters,
            **{key: getattr(module, name) for key, module, name in self._buffers},
        }
