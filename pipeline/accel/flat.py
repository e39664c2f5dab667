"""A model's parameters as one vector, so that copying, clipping and optimising them are a few operations."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from pipeline.accel.cuda import to_host
from pipeline.errors import TrainingError

_PARAMETERS = " parameters"  # no buffer's name has a space
_ALIGNMENT = 16  # floats


class FlatWeights:
    """Makes the parameters of `model` views of `self.parameters`.

    Ordinary calls such as `zero_grad()` and `to()` cut such views loose without a word. So
    whatever reads or writes the vectors binds them again first.
    """

    def __init__(self, model: nn.Module, published: nn.Module | None = None) -> None:
        """`published` is the part of the model that predictors get, whose parameters must come first."""
        published = model if published is None else published
        self._model = model
        self._own = list(model.parameters())
        self._attributes = _attributes_of(model)
        for module in model.modules():
            if isinstance(module, nn.RNNBase):
                module.flatten_parameters = _leave_in_place  # type: ignore[method-assign]
        self._names = [name for name, _ in model.named_parameters()]
        self._buffers = _buffers_of(model)
        self._published_buffers = _buffers_of(published)
        self._strides = [torch.empty_like(parameter).stride() for parameter in self._own]
        sizes = [-(-parameter.numel() // _ALIGNMENT) * _ALIGNMENT for parameter in self._own]
        self._offsets = np.cumsum([0, *sizes]).tolist()
        self.parameters = torch.zeros(sum(sizes), device=self._own[0].device)
        self._published = self.parameters[: self._offsets[len(list(published.parameters()))]]
        self._gradients: Tensor | None = None
        self._parameter_addresses: list[int] = []
        self._gradient_addresses: list[int | None] = []
        self.rebind()

    def views(self, vector: Tensor) -> list[Tensor]:
        """Return each parameter's part of a vector like `self.parameters`, in that parameter's memory layout."""
        return [
            vector.as_strided(parameter.shape, stride, offset)
            for parameter, stride, offset in zip(self._own, self._strides, self._offsets, strict=False)
            if offset < len(vector) or len(vector) == len(self.parameters)  # the published part is shorter
        ]

    def attach_gradients(self) -> Tensor:
        """Return the vector into which `backward` will add."""
        self._gradients = torch.zeros_like(self.parameters)
        self._gradient_addresses = []
        self.rebind()
        return self._gradients

    def rebind(self) -> None:
        """Move any parameter or gradient that has left its vector back into it, with its present values."""
        if [parameter.data_ptr() for parameter in self._own] != self._parameter_addresses:
            for parameter, view in zip(self._own, self.views(self.parameters), strict=True):
                parameter.data = view.copy_(parameter.data)
            self._parameter_addresses = [parameter.data_ptr() for parameter in self._own]
        if self._gradients is not None and self._find_gradients() != self._gradient_addresses:
            for parameter, view in zip(self._own, self.views(self._gradients), strict=True):
                parameter.grad = view.zero_() if parameter.grad is None else view.copy_(parameter.grad)
            self._gradient_addresses = self._find_gradients()

    def require_same_parameters(self) -> None:
        """Refuse a model in which a parameter has been replaced by another object, which would never be trained."""
        if all(owner.get(name) is value for owner, name, value in self._attributes):
            return  # walking the model takes many times longer
        present = set(map(id, self._model.parameters()))
        for name, parameter in zip(self._names, self._own, strict=True):
            if id(parameter) not in present:
                raise TrainingError(
                    f"The model's {name} has been replaced, and the new parameter would never be trained. "
                    "Change weights in place, as load_state_dict() does without assign=True."
                )
        self._attributes = _attributes_of(self._model)

    def trainable_spans(self) -> list[slice]:
        """Return the longest runs of the vector that hold no frozen parameter."""
        spans: list[slice] = []
        for parameter, start, stop in zip(self._own, self._offsets, self._offsets[1:], strict=False):
            if not parameter.requires_grad:
                continue
            if spans and spans[-1].stop == start:
                start = spans.pop().start
            spans.append(slice(start, stop))
        return spans

    def trainable(self) -> list[bool]:
        """Return whether each parameter is trained. Walking the model for that takes many times longer."""
        return [parameter.requires_grad for parameter in self._own]

    def set_trainable(self, flags: list[bool]) -> None:
        for parameter, is_trainable in zip(self._own, flags, strict=True):
            parameter.requires_grad = is_trainable

    def fingerprint(self) -> list[float]:
        """Return a few sums, computed on the device, that change when weights do, unless they only trade places."""
        self.rebind()
        buffers = [getattr(module, name).double().flatten() for _, module, name in self._buffers]
        joined = torch.cat([self.parameters.new_zeros(1, dtype=torch.float64), *buffers])
        bits = [vector.view(torch.int32).sum().double() for vector in (self.parameters, joined)]
        return torch.stack([*bits, joined.nan_to_num(0, 0, 0).sum()]).tolist()

    def tensors(self) -> dict[str, Tensor]:
        """Return the vector and the buffers, which together are all of the model's weights."""
        self.rebind()
        # The buffers are looked up each time, since a user's module may replace one.
        return {_PARAMETERS: self.parameters, **{key: getattr(module, name) for key, module, name in self._buffers}}

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the `tensors` of the published part as arrays. On a CPU these are views."""
        self.rebind()
        buffers = {key: getattr(module, name) for key, module, name in self._published_buffers}
        tensors = to_host({_PARAMETERS: self._published, **buffers}, self.parameters.device)
        return {name: tensor.numpy(force=True) for name, tensor in tensors.items()}

    @torch.no_grad()
    def load_arrays(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Copy in place, as graphs hold the addresses. The arrays are free again on return."""
        tensors = self.tensors()
        sources = {name: torch.from_numpy(arrays[name]) for name in tensors}
        if self.parameters.is_cuda:
            # Only page-locked memory is uploaded without a wait. torch keeps each block until its copy is done.
            sources = {name: source.pin_memory() for name, source in sources.items()}
        for name, tensor in tensors.items():
            tensor.copy_(sources[name], non_blocking=True)

    def named(self, arrays: Mapping[str, np.ndarray]) -> dict[str, Tensor]:
        """Return views of arrays like those of `to_arrays`, by names that do not depend on the vector's layout."""
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        return self.named_views(tensors.pop(_PARAMETERS)) | tensors

    def named_views(self, vector: Tensor) -> dict[str, Tensor]:
        return dict(zip(self._names, self.views(vector), strict=False))

    def _find_gradients(self) -> list[int | None]:
        return [None if parameter.grad is None else parameter.grad.data_ptr() for parameter in self._own]


def _buffers_of(model: nn.Module) -> list[tuple[str, nn.Module, str]]:
    """Return each buffer's key, its module, and its name in that module."""
    return [
        (f"{prefix}.{name}", module, name)
        for prefix, module in model.named_modules()
        for name, _ in module.named_buffers(recurse=False)
    ]


def _attributes_of(model: nn.Module) -> list[tuple[Mapping[str, object], str, object]]:
    """Return each parameter and submodule after the dictionary and the name under which its module holds it."""
    owners: list[Mapping[str, object]] = []
    for module in model.modules():
        owners += [module._parameters, module._modules]
    return [(owner, name, value) for owner in owners for name, value in owner.items()]


def _leave_in_place() -> None:
    """Replaces an RNN's `flatten_parameters`, which on a GPU would move its parameters out of the vector."""
