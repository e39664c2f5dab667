"""The on-policy algorithms: APPO, IMPALA and GA3C, which differ only in their settings."""

import math
from collections.abc import Iterator, Mapping
from functools import partial

import torch
from torch import Tensor

from pipeline.accel.cuda import to_host
from pipeline.accel.recording import Recorder
from pipeline.accel.update_graphs import Function, Metrics, UpdateGraphs
from pipeline.algorithms.interface import Algorithm, Progress, Update
from pipeline.algorithms.objective import Objective
from pipeline.algorithms.optimizers import build_optimizer
from pipeline.algorithms.schedules import Rates, scheduled_rates
from pipeline.config.schema import Config
from pipeline.data.batch import Batch
from pipeline.envs.images import has_large_images
from pipeline.envs.seeding import fresh_seed
from pipeline.errors import TrainingError
from pipeline.models.actor_critic import ActorCritic
from pipeline.models.finite import belongs_to_user
from pipeline.models.normalizers import Standardize
from pipeline.ranks.collective import Collective

# No graph depends on these settings, so a callback can change them at no cost.
_OUTSIDE_GRAPHS = {
    "lr",
    "lr_final_scale",
    "entropy_coef",
    "entropy_final_scale",
    "schedule",
    "schedule_steps",
    "epochs",
    "max_grad_norm",
    "optimizer_eps",
    "rmsprop_decay",
}


class OnPolicy(Algorithm):
    """An algorithm that takes some epochs of gradient steps on each round, and then forgets it."""

    model: ActorCritic
    supports_ranks = True

    def __init__(self, model: ActorCritic, config: Config, collective: Collective) -> None:
        super().__init__(model, config, collective)
        self._has_ranks = collective.size > 1
        self._all_reduce = collective.all_reduce if self._has_ranks else None
        self._objective = Objective(model, self._all_reduce)
        self._optimizer = build_optimizer(self.weights.parameters, config.algo.optimizer)
        self._gradients = self.weights.attach_gradients()
        self._shuffler = torch.Generator()
        self._users_buffers = [name for name, _ in model.named_buffers() if belongs_to_user(name)]
        self._functions: dict[str, Function] = {
            "observe": self._observe,
            "first epoch": partial(self._differentiate, True),
            "later epoch": partial(self._differentiate, False),
        }
        self._graphed_names: set[str] = set()
        self.graphs: UpdateGraphs | None = None

    def use_graphs(self, recorder: Recorder) -> None:
        # A graph would freeze whatever a user's Python decides, and cannot hold the waits for other ranks.
        if self.model.runs_users_code or self._has_ranks:
            return
        functions = dict(self._functions)
        standardizes = any(isinstance(normalizer, Standardize) for normalizer in self.model.normalizers)
        if has_large_images(self.model.spec.input_space, self.model.spec.config.images) or not standardizes:
            # Its graph would be empty, or would copy a round of images for the sake of their first rows.
            del functions["observe"]
        self._graphed_names = set(functions)
        fallback = self.graph_fallback
        build = partial(
            UpdateGraphs, functions, self.model, self._gradients, recorder, fallback, self._settings_in_graphs
        )
        self.graphs = fallback.prepare(build)

    def train(self, batch: Batch, progress: Progress) -> Iterator[Update]:
        self._function("observe")(batch)
        for minibatch, fresh, is_last in self.minibatches(batch, progress.updates):
            rates = scheduled_rates(self.config, progress.steps, progress.seconds)
            metrics = self.update(minibatch, fresh, rates, progress.updates)
            steps = round(metrics.pop("steps"))
            yield Update(minibatch, metrics | {"lr": rates.lr}, new_steps=steps if fresh else 0, ends_round=is_last)

    def minibatches(self, batch: Batch, updates: int) -> Iterator[tuple[Batch, bool, bool]]:
        """Yield a round's minibatches through all epochs, with whether each is in the first, and whether it is last."""
        epochs = self.hyperparameters.epochs
        count = self.hyperparameters.minibatches
        if count > 1:  # seeded from the counter, so that a checkpoint needs no generator's state
            self._shuffler.manual_seed(fresh_seed(self.config.seed, updates))
        for epoch in range(epochs):
            if count == 1:
                yield batch, epoch == 0, epoch == epochs - 1
                continue
            order = torch.randperm(batch.valid.shape[1], generator=self._shuffler)
            chunks = order.to(self.device, non_blocking=True).chunk(count)
            for chosen in chunks:
                yield batch.select(chosen), epoch == 0, epoch == epochs - 1 and chosen is chunks[-1]

    def update(self, batch: Batch, fresh: bool, rates: Rates, updates: int) -> dict[str, float]:
        """Take the gradient step that follows `updates` others, and return its losses and lag."""
        on_device = self.backward(batch, fresh, rates.entropy_coef, updates)
        stacked = {"metrics": torch.stack(list(on_device.values()))}
        self.before_device_wait()
        metrics = dict(zip(on_device, to_host(stacked, self.device)["metrics"].tolist(), strict=True))
        norm = metrics["grad_norm"]
        if not math.isfinite(norm):
            raise TrainingError(
                f"The gradient is {norm} at update {updates + 1}, so training has stopped with the weights "
                "from before it. Lower algo.lr, or check the size of the rewards and a custom encoder's output."
            )
        algo = self.hyperparameters
        if algo.max_grad_norm is not None and norm > algo.max_grad_norm:
            self._gradients.mul_(algo.max_grad_norm / norm)
        self._optimizer.step(self._gradients, self.weights.trainable_spans(), algo, rates.lr, updates + 1)
        return metrics

    def backward(self, batch: Batch, fresh: bool, entropy_coef: float, updates: int) -> Metrics:
        """Fill the gradients, without reading anything back from the device."""
        self.weights.rebind()
        return self._function("first epoch" if fresh else "later epoch")(batch, float(entropy_coef), updates)

    def state_dict(self) -> dict[str, Tensor]:
        """Return the optimiser's state by parameter name, so that it does not depend on the flat vector's layout."""
        return {
            f"{kind}/{name}": view
            for kind, vector in self._optimizer.state.items()
            for name, view in self.weights.named_views(vector).items()
        }

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        for name, view in self.state_dict().items():
            view.copy_(state[name])

    def _function(self, name: str) -> Function:
        return self.graphs.get(name) if self.graphs and name in self._graphed_names else self._functions[name]

    def _settings_in_graphs(self) -> object:
        algo = {name: value for name, value in vars(self.hyperparameters).items() if name not in _OUTSIDE_GRAPHS}
        return algo, dict(vars(self.model.spec.config))

    def _observe(self, batch: Batch) -> Metrics:
        self.model.update_observation_moments(batch.observations, batch.valid, self._all_reduce)
        return {}

    def _differentiate(self, fresh: bool, batch: Batch, entropy_coef: float | Tensor, version: int | Tensor) -> Metrics:
        self._gradients.zero_()
        loss, parts = self._objective.loss(batch, self.hyperparameters, entropy_coef, fresh)
        if loss.requires_grad:  # a callback may have frozen every parameter
            loss.backward()
        self.weights.rebind()  # a user's module may have moved its parameters during the pass
        steps = batch.valid.sum().float()
        lags = (version - batch.version) * batch.valid
        lag = lags.sum() / steps.clamp(min=1)
        if self._has_ranks:
            steps = self._combine_gradients(steps)
        return {
            **{name: part.detach() for name, part in parts.items()},
            "grad_norm": torch.linalg.vector_norm(self._gradients),
            "policy_lag": lag,
            "policy_lag_max": lags.max().float(),
            "steps": steps,
        }

    def _combine_gradients(self, steps: Tensor) -> Tensor:
        """Make the gradients those of one batch of all ranks' valid rows, and return the number of those rows."""
        is_mean = self.hyperparameters.loss_reduction == "mean"
        packet = torch.cat([self._gradients * steps if is_mean else self._gradients, steps[None]])
        self.collective.all_reduce(packet)
        for name in self._users_buffers:  # such as batch norm's, which only this rank's rows have moved
            self.collective.broadcast(self.model.get_buffer(name))
        self._gradients.copy_(packet[:-1] / packet[-1].clamp(min=1) if is_mean else packet[:-1])
        return packet[-1]
