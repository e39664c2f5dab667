"""The loss of one batch, for the on-policy algorithms."""

import torch
from torch import Tensor

from pipeline.algorithms import losses, returns
from pipeline.algorithms.heads import add_head_losses, rows_of
from pipeline.config.schema import AlgoConfig
from pipeline.data.batch import Batch
from pipeline.models.actor_critic import ActorCritic, Unrolled
from pipeline.models.auxiliary import Features
from pipeline.models.normalizers import AllReduce

_LARGEST_LOG_RATIO = 3.0  # a stale row with a negative advantage would otherwise have no limit on its gradient


class Objective:
    """The losses of an actor-critic on batches of sequences."""

    def __init__(self, model: ActorCritic, all_reduce: AllReduce | None = None) -> None:
        self._model = model
        self._all_reduce = all_reduce

    def evaluate(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor, Unrolled]:
        """Return the actions' log-probabilities, the entropies and the normalised values, [T, B] each, and the pass."""
        unrolled = self._unroll(batch)
        policy, values, _ = unrolled
        log_probs = policy.log_prob(batch.action.flatten(0, 1))
        return log_probs.view_as(values), policy.entropy().reshape_as(values), values, unrolled

    def loss(
        self, batch: Batch, algo: AlgoConfig, entropy_coef: float | Tensor, fresh: bool
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the loss and its parts. A `fresh` batch, one not trained on before, updates the return normaliser.

        Advantages come from this pass's values, so they follow the weights through lag and through epochs.
        """
        moments = self._model.returns
        log_probs, entropies, values, unrolled = self.evaluate(batch)
        features = self._model.policy_features(unrolled, batch.action) if self._model.auxiliary else None
        weights = losses.mean_weights(batch.valid)
        log_ratios = (log_probs - batch.log_prob).clamp(-20, _LARGEST_LOG_RATIO)
        ratios = log_ratios.exp()
        with torch.no_grad():
            estimate = _estimate(batch, moments.undo(values), ratios, algo)
            targets, advantages = estimate
            if fresh and self._model.spec.config.normalize_returns:
                moments.update(targets.flatten(), batch.valid.flatten(), self._all_reduce)
            if algo.normalize_advantages:
                advantages = losses.standardized(advantages, weights)
            else:
                advantages = advantages / moments.scale
            targets = moments(targets)
            diagnostics = {
                "approx_kl": losses.average(ratios - 1 - log_ratios, weights),
                "explained_variance": losses.explained_variance(values, targets, weights),
            }
            if algo.clip is not None:
                diagnostics["clip_fraction"] = losses.average((ratios - 1).abs() > algo.clip, weights)

        if algo.clip is not None:
            policy_loss = losses.clipped_policy_loss(ratios, advantages, algo.clip, weights)
        else:
            if algo.returns == "vtrace":
                advantages = advantages * ratios.detach().clamp(max=algo.vtrace_rho)
            policy_loss = losses.policy_gradient_loss(log_probs, advantages, weights)
        if algo.value_clip is not None:
            values = losses.clipped_values(values, moments(batch.value), algo.value_clip)
        value_loss = losses.value_loss(values, targets, weights)
        entropy = losses.average(entropies, weights)
        loss = policy_loss + algo.value_coef * value_loss - entropy_coef * entropy
        parts = {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy, **diagnostics}
        if features is not None:
            spec = self._model.spec
            rows = rows_of(batch, spec).knowing(advantage=estimate.advantages, returns=estimate.targets)
            loss, head_parts = add_head_losses(loss, self._model.auxiliary, spec, features, rows)
            parts = head_parts | parts
        if algo.loss_reduction == "sum":
            loss = loss * batch.valid.sum()
        return loss, parts

    def head_features(self, batch: Batch) -> Features:
        return self._model.policy_features(self._unroll(batch), batch.action)

    def _unroll(self, batch: Batch) -> Unrolled:
        return self._model.unroll(
            batch.observations,
            batch.initial_state,
            batch.legal,
            batch.first,
            batch.resets_follow_unused_rows,
            (batch.action, batch.reward),
        )


def _estimate(batch: Batch, values: Tensor, ratios: Tensor, algo: AlgoConfig) -> returns.Estimate:
    rewards = batch.trained_rewards(algo.reward_clip)
    steps = returns.link_steps(rewards, values, batch.next_value, batch.valid, batch.terminated, batch.ended)
    if algo.returns == "vtrace":
        return returns.vtrace(steps, ratios, algo.gamma, algo.gae_lambda, algo.vtrace_rho, algo.vtrace_c)
    if algo.returns == "nstep":
        return returns.n_step(steps, algo.gamma)
    return returns.gae(steps, algo.gamma, algo.gae_lambda)
