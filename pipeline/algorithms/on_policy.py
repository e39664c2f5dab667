"""The on-policy algorithms: APPO, IMPALA and GA3C, which differ only in their settings."""

from collections.abc import Iterator, Mapping
from functools import partial

import torch
from torch import Tensor

from pipeline.accel.exchanges import between_graphs
from pipeline.accel.recording import Recorder
from pipeline.accel.update_graphs import Function, Metrics, UpdateGraphs
from pipeline.algorithms.descent import GradientDescent
from pipeline.algorithms.heads import head_weights, with_bonus
from pipeline.algorithms.interface import Algorithm, Progress, Update
from pipeline.algorithms.objective import Objective
from pipeline.algorithms.schedules import scheduled_rates
from pipeline.algorithms.settings import R2D2_SETTINGS, REPLAY_SETTINGS, SAC_SETTINGS
from pipeline.config.schema import Config
from pipeline.data.batch import Batch
from pipeline.envs.images import has_large_images
from pipeline.envs.seeding import fresh_seed
from pipeline.models.actor_critic import ActorCritic
from pipeline.models.normalizers import Standardize
from pipeline.ranks.collective import Collective

_KL_MARGIN = 1.5  # Stable-Baselines3's
# No graph depends on these settings, so a callback can change them at no cost.
_OUTSIDE_GRAPHS = {
    "lr",
    "lr_final_scale",
    "entropy_coef",
    "entropy_final_scale",
    "schedule",
    "schedule_steps",
    "epochs",
    "target_kl",
    "max_grad_norm",
    "optimizer_eps",
    "rmsprop_decay",
}


class OnPolicy(Algorithm):
    """An algorithm that takes some epochs of gradient steps on each round, and then forgets it."""

    model: ActorCritic
    supports_ranks = True
    unused_settings = (*REPLAY_SETTINGS, *R2D2_SETTINGS, *SAC_SETTINGS)

    def __init__(self, model: ActorCritic, config: Config, collective: Collective) -> None:
        super().__init__(model, config, collective)
        self._all_reduce = between_graphs(collective.all_reduce) if collective.size > 1 else None
        self._objective = Objective(model, self._all_reduce)
        self.descent = GradientDescent(self)
        self._shuffler = torch.Generator()
        self._functions: dict[str, Function] = {
            "observe": self._observe,
            "first epoch": partial(self._differentiate, True),
            "later epoch": partial(self._differentiate, False),
        }
        self._graphed_names: set[str] = set()
        self.graphs: UpdateGraphs | None = None

    def use_graphs(self, recorder: Recorder) -> None:
        if not self.model.is_recordable:
            return
        functions = dict(self._functions)
        standardizes = any(isinstance(normalizer, Standardize) for normalizer in self.model.normalizers)
        if has_large_images(self.model.spec.input_space, self.model.spec.config.images) or not standardizes:
            # Its graph would be empty, or would copy a round of images for the sake of their first rows.
            del functions["observe"]
        self._graphed_names = set(functions)
        fallback = self.graph_fallback
        build = partial(
            UpdateGraphs, functions, self.model, self.descent.gradients, recorder, fallback, self._settings_in_graphs
        )
        self.graphs = fallback.prepare(build)

    def train(self, batch: Batch, progress: Progress) -> Iterator[Update]:
        self._function("observe")(batch)
        batch, bonuses = with_bonus(batch, self.model.auxiliary, self.model.spec, self._objective.head_features)
        first_update = progress.updates
        for minibatch, fresh, is_last in self.minibatches(batch, progress.updates):
            rates = scheduled_rates(self.config, progress.steps, progress.seconds)
            metrics = self.read(self.backward(minibatch, fresh, rates.entropy_coef, progress.updates))
            # The first step is always taken, since whatever KL it finds comes from lag and not from this round.
            if progress.updates > first_update and self._past_target_kl(metrics):
                return
            self.descent.apply(metrics["grad_norm"], rates.lr, progress.updates)
            steps = round(metrics.pop("steps"))
            metrics |= bonuses | {"lr": rates.lr}
            yield Update(minibatch, metrics, new_steps=steps if fresh else 0, ends_round=is_last)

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

    def _past_target_kl(self, metrics: dict[str, float]) -> bool:
        target = self.hyperparameters.target_kl
        if target is None:
            return False
        divergences = torch.tensor(metrics["approx_kl"], device=self.device)
        self.collective.all_reduce(divergences)  # all ranks must stop together
        return divergences.item() / self.collective.size > _KL_MARGIN * target

    def backward(self, batch: Batch, fresh: bool, entropy_coef: float, updates: int) -> Metrics:
        """Fill the gradients, without reading anything back from the device."""
        self.weights.rebind()
        return self._function("first epoch" if fresh else "later epoch")(batch, float(entropy_coef), updates)

    def state_dict(self) -> dict[str, Tensor]:
        return self.descent.state_dict()

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self.descent.load_state_dict(state)

    def _function(self, name: str) -> Function:
        return self.graphs.get(name) if self.graphs and name in self._graphed_names else self._functions[name]

    def _settings_in_graphs(self) -> object:
        algo = {name: value for name, value in vars(self.hyperparameters).items() if name not in _OUTSIDE_GRAPHS}
        return algo, dict(vars(self.model.spec.config)), head_weights(self.model.spec)

    def _observe(self, batch: Batch) -> Metrics:
        self.model.update_observation_moments(batch.observations, batch.valid, self._all_reduce)
        return {}

    def _differentiate(self, fresh: bool, batch: Batch, entropy_coef: float | Tensor, version: int | Tensor) -> Metrics:
        loss, parts = self._objective.loss(batch, self.hyperparameters, entropy_coef, fresh)
        self.descent.backward(loss)
        steps = batch.valid.sum().float()
        lags = (version - batch.version) * batch.valid
        lag = lags.sum() / steps.clamp(min=1)
        steps = self.descent.combine_ranks(steps, is_mean=self.hyperparameters.loss_reduction == "mean")
        return {
            **{name: part.detach() for name, part in parts.items()},
            "grad_norm": self.descent.norm(),
            "policy_lag": lag,
            "policy_lag_max": lags.max().float(),
            "steps": steps,
        }
