"""A gradient step on all of a model's weights, as `algo.optimizer` and `algo.max_grad_norm` describe it."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from pipeline.accel.exchanges import between_graphs
from pipeline.accel.flat import FlatWeights
from pipeline.algorithms.interface import Algorithm, Progress
from pipeline.algorithms.optimizers import build_optimizer
from pipeline.algorithms.schedules import scheduled_rates
from pipeline.algorithms.torch_optimizer import TorchOptimizer
from pipeline.config.schema import AlgoConfig
from pipeline.errors import TrainingError
from pipeline.models.finite import belongs_to_user


class GradientDescent:
    """The gradients and the optimiser of an algorithm's model. `minimize` is a whole step, and the rest its parts."""

    def __init__(self, algorithm: Algorithm) -> None:
        self._model = algorithm.model
        self._weights = algorithm.weights
        self._config = algorithm.config
        self._collective = algorithm.collective
        self._users_buffers = [name for name, _ in self._model.named_buffers() if belongs_to_user(name)]
        self.gradients = self._weights.attach_gradients()
        algo = self._config.algo
        self._optimizer: _BuiltInOptimizer | TorchOptimizer
        if isinstance(algo.optimizer, str):
            self._optimizer = _BuiltInOptimizer(self._weights, self.gradients, algo.optimizer)
        else:
            self._optimizer = TorchOptimizer(list(self._model.parameters()), algo.optimizer, algo.lr)

    def minimize(self, loss: Tensor, progress: Progress) -> dict[str, float]:
        """Take a step at the scheduled rate, on the ranks' mean gradient. Returns `grad_norm` and `lr`."""
        self._weights.rebind()
        self.backward(loss)
        self.combine_ranks(loss.new_ones(()))
        norm = self.norm().item()
        lr = scheduled_rates(self._config, progress.steps, progress.seconds).lr
        self.apply(norm, lr, progress.updates)
        return {"grad_norm": norm, "lr": lr}

    def backward(self, loss: Tensor) -> None:
        """Replace the gradients by those of `loss`."""
        self.gradients.zero_()
        if loss.requires_grad:  # a callback may have frozen every parameter
            loss.backward()
        self._weights.rebind()  # a user's module may have moved its parameters during the pass

    def combine_ranks(self, rows: Tensor, is_mean: bool = True) -> Tensor:
        """Make the gradients those of one batch of all ranks' rows, and return the number of those rows."""
        if self._collective.size == 1:
            return rows
        packet = torch.cat([self.gradients * rows if is_mean else self.gradients, rows[None]])
        between_graphs(self._exchange)(packet)
        self.gradients.copy_(packet[:-1] / packet[-1].clamp(min=1) if is_mean else packet[:-1])
        return packet[-1]

    def _exchange(self, packet: Tensor) -> None:
        self._collective.all_reduce(packet)
        for name in self._users_buffers:  # such as batch norm's, which only this rank's rows have moved
            self._collective.broadcast(self._model.get_buffer(name))

    def norm(self) -> Tensor:
        return torch.linalg.vector_norm(self.gradients)

    def apply(self, norm: float, lr: float, updates: int) -> None:
        """Clip the gradients, which have that norm, and take the step that follows `updates` others."""
        if not math.isfinite(norm):
            raise TrainingError(
                f"The gradient is {norm} at update {updates + 1}, so training has stopped with the weights "
                "from before it. Lower algo.lr, or check the size of the rewards and the output of your own "
                "encoder, core or loss."
            )
        algo = self._config.algo
        if algo.max_grad_norm is not None and norm > algo.max_grad_norm:
            self.gradients.mul_(algo.max_grad_norm / norm)
        self._optimizer.step(algo, lr, updates + 1)

    def state_dict(self) -> dict[str, Tensor]:
        return self._optimizer.state_dict()

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self._optimizer.load_state_dict(state)


class _BuiltInOptimizer:
    """A `FlatOptimizer`, with the methods of `TorchOptimizer`."""

    def __init__(self, weights: FlatWeights, gradients: Tensor, name: str) -> None:
        self._weights = weights
        self._gradients = gradients
        self._flat = build_optimizer(weights.parameters, name)

    def step(self, algo: AlgoConfig, lr: float, number: int) -> None:
        self._flat.step(self._gradients, self._weights.trainable_spans(), algo, lr, number)

    def state_dict(self) -> dict[str, Tensor]:
        """Return the state by parameter name, so that it does not depend on the flat vector's layout."""
        return {
            f"{kind}/{name}": view
            for kind, vector in self._flat.state.items()
            for name, view in self._weights.named_views(vector).items()
        }

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        for name, view in self.state_dict().items():
            view.copy_(state[name])
