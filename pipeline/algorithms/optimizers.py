"""Optimisers over one flat vector.

They are not `torch.optim`'s, which takes two seconds to import its compiler and has another form of RMSProp.
"""

import math

import torch
from torch import Tensor

from pipeline.config.schema import AlgoConfig


class Adam:
    """Kingma and Ba, 2015."""

    BETAS = 0.9, 0.999

    def __init__(self, parameters: Tensor, eps: float) -> None:
        self._parameters, self._eps = parameters, eps
        self.state = {"mean": torch.zeros_like(parameters), "mean_square": torch.zeros_like(parameters)}

    def step(self, gradients: Tensor, lr: float, number: int) -> None:
        """`number` counts steps from 1."""
        beta1, beta2 = self.BETAS
        mean = self.state["mean"].lerp_(gradients, 1 - beta1)
        mean_square = self.state["mean_square"].mul_(beta2).addcmul_(gradients, gradients, value=1 - beta2)
        correction = math.sqrt(1 - beta2**number)
        root = mean_square.sqrt().add_(self._eps * correction)
        self._parameters.addcdiv_(mean, root, value=-lr * correction / (1 - beta1**number))


class RMSProp:
    """TensorFlow's form, for which GA3C and IMPALA were tuned: eps is inside the root, and the mean starts at 1."""

    def __init__(self, parameters: Tensor, eps: float, decay: float) -> None:
        self._parameters, self._eps, self._decay = parameters, eps, decay
        self.state = {"mean_square": torch.ones_like(parameters)}

    def step(self, gradients: Tensor, lr: float, number: int) -> None:
        mean_square = self.state["mean_square"]
        mean_square.mul_(self._decay).addcmul_(gradients, gradients, value=1 - self._decay)
        self._parameters.addcdiv_(gradients, (mean_square + self._eps).sqrt_(), value=-lr)


def build_optimizer(parameters: Tensor, algo: AlgoConfig) -> Adam | RMSProp:
    if algo.optimizer == "adam":
        return Adam(parameters, algo.optimizer_eps)
    return RMSProp(parameters, algo.optimizer_eps, algo.rmsprop_decay)
