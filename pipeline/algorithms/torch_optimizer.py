"""The optimiser that `algo.optimizer._target_` names: a class of `torch.optim`, or the user's."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from pipeline.algorithms.saved_state import from_tensors, to_tensors
from pipeline.config.schema import AlgoConfig
from pipeline.errors import ConfigError
from pipeline.imports import bind_target

_UNUSABLE = {"LBFGS": "evaluates the loss by itself", "SparseAdam": "needs sparse gradients"}


class TorchOptimizer:
    """Builds it as `Class(parameters, lr=algo.lr, ...)`, and has every group's rate follow the schedule."""

    def __init__(self, parameters: list[nn.Parameter], entry: dict[str, Any], lr: float) -> None:
        self._parameters = parameters
        self._keys = list(entry)
        lr = lr or 1.0
        try:
            self._optimizers = _build(parameters, {**entry, "lr": lr})
        except (TypeError, ValueError, RuntimeError) as error:
            raise ConfigError(f"algo.optimizer={entry} cannot be built: {error}. Check its values.") from error
        # A user's optimiser may give some groups a rate of their own, which keeps its ratio to algo.lr.
        self._scales = [float(group["lr"]) / lr for group in self._groups()]

    def step(self, algo: AlgoConfig, lr: float, number: int) -> None:
        for group, scale in zip(self._groups(), self._scales, strict=True):
            group["lr"] = lr * scale
        for parameter in self._parameters:
            if not parameter.requires_grad:
                parameter.grad = None  # weight decay and momentum would move it
        for optimizer in self._optimizers:
            optimizer.step()

    def state_dict(self) -> dict[str, Tensor]:
        return to_tensors([optimizer.state_dict() for optimizer in self._optimizers])

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        for optimizer, own in zip(self._optimizers, from_tensors(state), strict=True):
            # torch would put back the saved values of settings that a resume has been allowed to change.
            configured = [{key: group[key] for key in self._keys if key in group} for group in optimizer.param_groups]
            optimizer.load_state_dict(own)
            for group, values in zip(optimizer.param_groups, configured, strict=True):
                group.update(values)

    def _groups(self) -> list[dict[str, Any]]:
        return [group for optimizer in self._optimizers for group in optimizer.param_groups]


def _build(parameters: list[nn.Parameter], entry: dict[str, Any]) -> list[torch.optim.Optimizer]:
    build = bind_target(entry, "algo.optimizer")
    name = getattr(build.func, "__name__", "")
    is_torchs = build.func is getattr(torch.optim, name, None)
    if is_torchs and name in _UNUSABLE:
        raise ConfigError(f"algo.optimizer: torch.optim.{name} {_UNUSABLE[name]}, so it cannot be used. Use another.")
    if is_torchs and name == "Muon":  # it takes only matrices, and its authors give the rest to AdamW
        matrices = [parameter for parameter in parameters if parameter.ndim == 2]
        others = [parameter for parameter in parameters if parameter.ndim != 2]
        return [build(matrices), torch.optim.AdamW(others, lr=entry["lr"], weight_decay=0.0)]
    optimizer = build(parameters)
    if not isinstance(optimizer, torch.optim.Optimizer):
        raise ConfigError(f"algo.optimizer built a {type(optimizer).__name__}. It must build a torch.optim.Optimizer.")
    return [optimizer]
