"""Optimisers over one flat vector.

They are not `torch.optim`'s, which takes two seconds to import its compiler and has another form of RMSProp.
"""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor

from pipeline.config.schema import AlgoConfig


class FlatOptimizer(ABC):
    """An optimiser whose `state` holds vectors like the parameters'."""

    state: dict[str, Tensor]

    def __init__(self, parameters: Tensor) -> None:
        self._parameters = parameters

    def step(self, gradients: Tensor, spans: list[slice], algo: AlgoConfig, lr: float, number: int) -> None:
        """Take step `number`, counted from 1. Outside `spans`, the parameters and their state stay as they are."""
        if spans == [slice(0, len(gradients))]:  # the usual case, in which slicing would only take time
            self._update(self._parameters, gradients, self.state, algo, lr, number)
            return
        for span in spans:
            state = {kind: vector[span] for kind, vector in self.state.items()}
            self._update(self._parameters[span], gradients[span], state, algo, lr, number)

    @abstractmethod
    def _update(
        self, parameters: Tensor, gradients: Tensor, state: dict[str, Tensor], algo: AlgoConfig, lr: float, number: int
    ) -> None: ...


class Adam(FlatOptimizer):
    """Adam (Kingma and Ba, 2015)."""

    BETAS = 0.9, 0.999

    def __init__(self, parameters: Tensor) -> None:
        super().__init__(parameters)
        self.state = {"mean": torch.zeros_like(parameters), "mean_square": torch.zeros_like(parameters)}

    def _update(
        self, parameters: Tensor, gradients: Tensor, state: dict[str, Tensor], algo: AlgoConfig, lr: float, number: int
    ) -> None:
        beta1, beta2 = self.BETAS
        mean = state["mean"].lerp_(gradients, 1 - beta1)
        mean_square = state["mean_square"].mul_(beta2).addcmul_(gradients, gradients, value=1 - beta2)
        correction = math.sqrt(1 - beta2**number)
        root = mean_square.sqrt().add_(algo.optimizer_eps * correction)
        parameters.addcdiv_(mean, root, value=-lr * correction / (1 - beta1**number))


class RMSProp(FlatOptimizer):
    """TensorFlow's RMSProp, for which GA3C and IMPALA were tuned: eps is inside the root, and the mean starts at 1."""

    def __init__(self, parameters: Tensor) -> None:
        super().__init__(parameters)
        self.state = {"mean_square": torch.ones_like(parameters)}

    def _update(
        self, parameters: Tensor, gradients: Tensor, state: dict[str, Tensor], algo: AlgoConfig, lr: float, number: int
    ) -> None:
        decay = algo.rmsprop_decay
        mean_square = state["mean_square"].mul_(decay).addcmul_(gradients, gradients, value=1 - decay)
        parameters.addcdiv_(gradients, (mean_square + algo.optimizer_eps).sqrt_(), value=-lr)


def build_optimizer(parameters: Tensor, name: str) -> FlatOptimizer:
    return Adam(parameters) if name == "adam" else RMSProp(parameters)
