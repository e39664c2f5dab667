"""Gradient steps."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from pipeline.config.schema import AlgoConfig
from pipeline.errors import TrainingError
from pipeline.learning.batch import Batch
from pipeline.learning.objective import Objective
from pipeline.learning.optimizers import build_optimizer
from pipeline.learning.schedules import Rates
from pipeline.models.actor_critic import ActorCritic
from pipeline.models.flat import FlatWeights


class Learner:
    def __init__(self, model: ActorCritic, algo: AlgoConfig, spare_rows: bool, seed: int) -> None:
        """`model` is on its device already."""
        self.model, self._algo = model, algo
        self.weights = FlatWeights(model)
        self.device = self.weights.parameters.device
        self.objective = Objective(model, algo, spare_rows)
        self.optimizer = build_optimizer(self.weights.parameters, algo)
        self.updates = 0  # also the version of the weights
        self.steps = 0  # valid rows trained on, each counted once
        self._gradients = self.weights.attach_gradients()
        self._shuffler = torch.Generator().manual_seed(seed)

    def minibatches(self, sequences: Batch) -> Iterator[tuple[Batch, bool]]:
        """A round's batches through all epochs, and whether each is being trained on for the first time."""
        sequences = sequences.to(self.device)
        self.model.update_observation_moments(sequences.observations, sequences.valid)
        for epoch in range(self._algo.epochs):
            if self._algo.minibatches == 1:
                yield sequences, epoch == 0
                continue
            order = torch.randperm(self._algo.sequences_per_round, generator=self._shuffler).to(self.device)
            for chosen in order.chunk(self._algo.minibatches):
                yield sequences.select(chosen), epoch == 0

    def update(self, batch: Batch, fresh: bool, rates: Rates) -> dict[str, float]:
        """One gradient step. Gives its losses and lag."""
        figures = self.backward(batch, fresh, rates.entropy_coef)
        # One transfer, since each would wait for the GPU.
        measured = dict(zip(figures, torch.stack(list(figures.values())).tolist(), strict=True))
        norm = measured["grad_norm"]
        if not math.isfinite(norm):
            raise TrainingError(
                f"The gradient is {norm} at update {self.updates + 1}, so training has stopped with the weights "
                "from before it. Lower algo.lr, or check the size of the rewards and a custom encoder's output."
            )
        if self._algo.max_grad_norm is not None and norm > self._algo.max_grad_norm:
            self._gradients.mul_(self._algo.max_grad_norm / norm)
        self.updates += 1
        self.optimizer.step(self._gradients, rates.lr, self.updates)
        self.steps += round(measured.pop("steps")) * fresh
        return measured

    def backward(self, batch: Batch, fresh: bool, entropy_coef: float) -> dict[str, Tensor]:
        """Fill the gradients. Reads nothing back from the device."""
        self._gradients.zero_()
        loss, parts = self.objective.loss(batch, entropy_coef, fresh)
        loss.backward()
        steps = batch.valid.sum().float()
        lags = (self.updates - batch.version) * batch.valid
        return {
            **{name: part.detach() for name, part in parts.items()},
            "grad_norm": torch.linalg.vector_norm(self._gradients),
            "policy_lag": lags.sum() / steps.clamp(min=1),
            "policy_lag_max": lags.max().float(),
            "steps": steps,
        }

    def optimizer_state(self) -> dict[str, Tensor]:
        """By parameter name, so that it does not depend on how the flat vector is laid out."""
        names = [name for name, _ in self.model.named_parameters()]
        return {
            f"{kind}/{name}": view
            for kind, vector in self.optimizer.state.items()
            for name, view in zip(names, self.weights.views(vector), strict=True)
        }
