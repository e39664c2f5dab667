"""What the algorithms that learn from replay share: the buffer, the target network and the gradient step."""

import copy
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from pipeline.accel.flat import FlatWeights
from pipeline.accel.recording import Recorder
from pipeline.accel.update_graphs import Metrics, UpdateGraphs
from pipeline.algorithms.descent import GradientDescent
from pipeline.algorithms.heads import add_head_losses, head_weights, with_bonus
from pipeline.algorithms.interface import Algorithm, Progress, Update
from pipeline.algorithms.q_learning import sequence_priorities
from pipeline.algorithms.saved_state import from_tensors, to_tensors
from pipeline.algorithms.schedules import scheduled_rates
from pipeline.config.checks import lack_of_a_critic
from pipeline.config.schema import Config
from pipeline.data.batch import Batch
from pipeline.envs.spaces import nest
from pipeline.errors import ConfigError
from pipeline.models.auxiliary import Features, Heads, PolicyFeatures, TrainingRows
from pipeline.models.backbone import Backbone, TowerOutput
from pipeline.models.interface import PolicyModel
from pipeline.models.normalizers import AllReduce
from pipeline.ranks.collective import Collective
from pipeline.replay.sample import Sample
from pipeline.replay.source import ReplaySource

_PRIORITIES = "priorities"
_LARGEST_CPU_GRAPH = 32 * 2**20  # bytes


class Losses(NamedTuple):
    """What an off-policy algorithm makes of a sample."""

    loss: Tensor
    errors: Tensor  # [L, B], the TD errors, from which priorities come
    metrics: dict[str, Tensor]
    tower: TowerOutput  # of the rows that are trained on, for auxiliary heads


class OffPolicy(Algorithm):
    """Adds each round to replay, and takes the gradient steps that it pays for. A subclass writes `losses`.

    The model's acting part must be a `Backbone` of one tower, with `auxiliary` heads.
    """

    supports_ranks = True
    uses_replay = True
    keeps_final_observations = True
    replay_source: ReplaySource

    def __init__(self, model: PolicyModel, config: Config, collective: Collective, noise_size: int = 0) -> None:
        """Each row of a sample gets `noise_size` random numbers."""
        super().__init__(model, config, collective)
        if model.spec.config.critic_has_own_inputs:
            raise ConfigError(lack_of_a_critic(type(self).__name__))
        assert isinstance(model.acting_part, Backbone) and isinstance(model.acting_part.auxiliary, Heads)
        self._backbone = model.acting_part
        self._heads = model.acting_part.auxiliary
        self.target = copy.deepcopy(model, {id(model.spec): model.spec}).requires_grad_(False).eval()
        self._target_weights = FlatWeights(self.target)
        self.replay_source = ReplaySource(config, collective, model.state_size, noise_size)
        self.descent = GradientDescent(self)
        self.graphs: UpdateGraphs | None = None

    @abstractmethod
    def losses(self, sample: Sample) -> Losses:
        """Compute the loss of a sample, without reading anything back from the device."""

    def observe(self, batch: Batch, all_reduce: AllReduce | None) -> None:
        """Take note of a new round, with its bonuses, before it goes into replay."""

    def use_graphs(self, recorder: Recorder) -> None:
        if not self.model.is_recordable:
            return
        arguments = {"update": self._differentiate}, self.model, self.descent.gradients, recorder, self.graph_fallback
        build = partial(UpdateGraphs, *arguments, self._settings_in_graphs, _LARGEST_CPU_GRAPH)
        self.graphs = self.graph_fallback.prepare(build)

    def train(self, batch: Batch, progress: Progress) -> Iterator[Update]:
        all_reduce = self.collective.all_reduce if self.collective.size > 1 else None
        self._backbone.update_observation_moments(batch.observations, batch.valid, all_reduce)
        batch, bonuses = with_bonus(batch, self._heads, self.model.spec, self._head_features)
        self.observe(batch, all_reduce)
        self.replay_source.add(batch)
        while sample := self.replay_source.take():
            metrics = self.update(sample, progress)
            self.replay_source.release()
            metrics |= bonuses | {"replay_steps": self.replay_source.buffer.steps}
            yield Update(batch, metrics, ends_round=not self.replay_source.has_sample)

    def update(self, sample: Sample, progress: Progress) -> dict[str, float]:
        """Take one gradient step on a sample that is on the CPU, and renew its priorities."""
        algo = self.hyperparameters
        self.weights.rebind()
        if progress.updates % algo.target_period == 0:
            # At first it is a copy, of any weights that a callback has loaded too.
            self._move_target(algo.target_tau if progress.updates else 1.0)
        differentiate = self.graphs.get("update") if self.graphs else self._differentiate
        results = dict(differentiate(sample if self.device.type == "cpu" else sample.map(self._upload)))
        priorities = results.pop(_PRIORITIES)
        metrics = self.read(results)
        lr = scheduled_rates(self.config, progress.steps, progress.seconds).lr
        self.descent.apply(metrics["grad_norm"], lr, progress.updates)
        self.replay_source.prioritize(priorities.numpy(force=True))
        return metrics | {"lr": lr}

    def state_dict(self) -> dict[str, Tensor]:
        return to_tensors({"target": self.target.state_dict(), "optimizer": self.descent.state_dict()})

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        parts = from_tensors(state)
        self.target.load_state_dict(parts["target"])
        self.descent.load_state_dict(parts["optimizer"])

    def _upload(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.device)

    def _settings_in_graphs(self) -> object:
        algo = self.hyperparameters
        spec = self.model.spec
        return algo.burn_in, algo.initial_temperature, algo.target_entropy, dict(vars(spec.config)), head_weights(spec)

    @torch.no_grad()
    def _move_target(self, share: float) -> None:
        """Move the target's parameters that share of the way to the model's, and copy the normalisers."""
        (parameters, *buffers), (own_parameters, *own_buffers) = (
            weights.tensors().values() for weights in (self.weights, self._target_weights)
        )
        own_parameters.lerp_(parameters, share)
        for own, buffer in zip(own_buffers, buffers, strict=True):
            own.copy_(buffer)

    def _differentiate(self, sample: Sample) -> Metrics:
        loss, errors, metrics, tower = self.losses(sample)
        if self._heads:
            spec = self.model.spec
            features = PolicyFeatures(*self._backbone.head_inputs(tower))
            loss, head_metrics = add_head_losses(loss, self._heads, spec, features, self._head_rows(sample))
            metrics = head_metrics | metrics
        self.descent.backward(loss)
        self.descent.combine_ranks(sample.valid.sum().float())
        return {
            **{name: metric.detach() for name, metric in metrics.items()},
            "grad_norm": self.descent.norm(),
            _PRIORITIES: sequence_priorities(errors.detach(), sample.valid),
        }

    def _head_features(self, batch: Batch) -> Features:
        taken = batch.action, batch.reward
        (tower,) = self._backbone.unroll_towers(
            batch.observations, batch.initial_state, batch.first, batch.spare_rows, taken
        )
        return PolicyFeatures(*self._backbone.head_inputs(tower))

    def _head_rows(self, sample: Sample) -> TrainingRows:
        trained = sample.trained
        observation = nest(self.model.spec.observation_space, map(trained, sample.observations))
        rows = TrainingRows(observation, trained(sample.action), trained(sample.reward), sample.valid, sample.ended)
        return rows.knowing(first=trained(sample.first), mask=trained(sample.mask) if sample.mask.shape[-1] else None)
