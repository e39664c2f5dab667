"""Gradient steps."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor

from pipeline.accel.cuda import to_host
from pipeline.accel.flat import FlatWeights, is_extensions
from pipeline.accel.graphed import Graphed, Metrics, Recorder, watch_for_changes
from pipeline.algorithms.objective import Objective
from pipeline.algorithms.optimizers import build_optimizer
from pipeline.algorithms.schedules import Rates
from pipeline.config.schema import AlgoConfig
from pipeline.data.batch import Batch
from pipeline.envs.images import has_pictures
from pipeline.envs.seeding import fresh_seed
from pipeline.errors import TrainingError
from pipeline.models.actor_critic import ActorCritic
from pipeline.models.normalizers import Standardize
from pipeline.ranks.collective import Collective


class Learner:
    def __init__(
        self,
        model: ActorCritic,
        algo: AlgoConfig,
        spare_rows: bool,
        seed: int,
        team: Collective | None = None,
        recorder: Recorder | None = None,
    ) -> None:
        """`model` is on its device already. The ranks of a `team` must all make the same calls. With a
        `recorder`, updates are replayed from graphs where they can be.
        """
        self.model, self._algo = model, algo
        self.weights = FlatWeights(model)
        self.device = self.weights.parameters.device
        self._all_reduce = team.all_reduce if team and team.size > 1 else None
        self.objective = Objective(model, algo, spare_rows, self._all_reduce)
        self.optimizer = build_optimizer(self.weights.parameters, algo)
        self.updates = 0  # also the version of the weights
        self.steps = 0  # valid rows trained on, each counted once
        self._gradients = self.weights.attach_gradients()
        self._seed, self._shuffler = seed, torch.Generator()
        self._team = team if self._all_reduce else None
        self._users_buffers = [name for name, _ in model.named_buffers() if is_extensions(name)]
        self._parts: dict[str, Callable[..., Metrics]] = {
            "observe": self._observe,
            "fresh": partial(self._differentiate, True),
            "again": partial(self._differentiate, False),
        }
        self._is_untouched = watch_for_changes(model, algo, model.spec.config)
        self.graphs: dict[str, Graphed] = {}
        # A graph would freeze whatever a user's Python decides, and cannot hold the waits for other ranks.
        if recorder and not (model.runs_users_code or self._team):
            changes = [*model.buffers(), self._gradients]
            self.graphs = {name: Graphed(part, changes, recorder) for name, part in self._parts.items()}
            # Its graph would be empty, or would copy a round of pictures for the sake of their first rows.
            if has_pictures(model.spec.input_space) or not any(isinstance(n, Standardize) for n in model.normalizers):
                del self.graphs["observe"]
        if self._team:
            self._team.broadcast(self.weights.parameters)  # other hardware may round the first weights otherwise

    def minibatches(self, sequences: Batch) -> Iterator[tuple[Batch, bool]]:
        """A round's batches through all epochs, and whether each is being trained on for the first time."""
        sequences = sequences.to(self.device)
        self._part("observe")(sequences)
        if self._algo.minibatches > 1:  # from the counter, so that a checkpoint needs no generator's state
            self._shuffler.manual_seed(fresh_seed(self._seed, self.updates))
        for epoch in range(self._algo.epochs):
            if self._algo.minibatches == 1:
                yield sequences, epoch == 0
                continue
            order = torch.randperm(self._algo.sequences_per_round, generator=self._shuffler)
            for chosen in order.to(self.device, non_blocking=True).chunk(self._algo.minibatches):
                yield sequences.select(chosen), epoch == 0

    def update(
        self, batch: Batch, fresh: bool, rates: Rates, meanwhile: Callable[[], None] = lambda: None
    ) -> dict[str, float]:
        """One gradient step. Gives its losses and lag. `meanwhile` is called before the wait for the device."""
        with self._users_randomness():
            figures = self.backward(batch, fresh, rates.entropy_coef)
        packet = {"figures": torch.stack(list(figures.values()))}
        meanwhile()
        measured = dict(zip(figures, to_host(packet, self.device)["figures"].tolist(), strict=True))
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
        return self._part("fresh" if fresh else "again")(batch, float(entropy_coef), self.updates)

    def optimizer_state(self) -> dict[str, Tensor]:
        """By parameter name, so that it does not depend on how the flat vector is laid out."""
        names = [name for name, _ in self.model.named_parameters()]
        return {
            f"{kind}/{name}": view
            for kind, vector in self.optimizer.state.items()
            for name, view in zip(names, self.weights.views(vector), strict=True)
        }

    def restore_optimizer(self, state: Mapping[str, Tensor], updates: int, steps: int) -> None:
        for name, view in self.optimizer_state().items():
            view.copy_(state[name])
        self.updates, self.steps = updates, steps

    def _part(self, name: str) -> Callable[..., Metrics]:
        return self.graphs[name] if name in self.graphs and self._is_untouched() else self._parts[name]

    def _observe(self, sequences: Batch) -> Metrics:
        self.model.update_observation_moments(sequences.observations, sequences.valid, self._all_reduce)
        return {}

    def _differentiate(self, fresh: bool, batch: Batch, entropy_coef: float | Tensor, version: int | Tensor) -> Metrics:
        self._gradients.zero_()
        loss, parts = self.objective.loss(batch, entropy_coef, fresh)
        loss.backward()
        steps = batch.valid.sum().float()
        lags = (version - batch.version) * batch.valid
        lag = lags.sum() / steps.clamp(min=1)
        if self._team:
            steps = self._combine_gradients(self._team, steps)
        return {
            **{name: part.detach() for name, part in parts.items()},
            "grad_norm": torch.linalg.vector_norm(self._gradients),
            "policy_lag": lag,
            "policy_lag_max": lags.max().float(),
            "steps": steps,
        }

    @contextmanager
    def _users_randomness(self) -> Iterator[None]:
        """A user's encoder or head may draw from torch's global generator, as dropout does."""
        if not self.model.runs_users_code:
            yield
            return
        seed = fresh_seed(fresh_seed(self._seed, self.updates), self._team.rank if self._team else 0)
        gpus = [self.device.index] if self.device.type == "cuda" else []
        with torch.random.fork_rng(gpus):
            for generator in (torch.default_generator, *(torch.cuda.default_generators[gpu] for gpu in gpus)):
                generator.manual_seed(seed)
            yield

    def _combine_gradients(self, team: Collective, steps: Tensor) -> Tensor:
        """As if all ranks' valid rows had been one batch. Gives their number."""
        is_mean = self._algo.loss_reduction == "mean"
        packet = torch.cat([self._gradients * steps if is_mean else self._gradients, steps[None]])
        team.all_reduce(packet)
        for name in self._users_buffers:  # such as batch norm's, which only this rank's rows have moved
            team.broadcast(self.model.get_buffer(name))
        self._gradients.copy_(packet[:-1] / packet[-1].clamp(min=1) if is_mean else packet[:-1])
        return packet[-1]
