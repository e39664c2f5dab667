"""The loss of one batch, for the on-policy algorithms."""

import torch
from torch import Tensor

from pipeline.algorithms import losses, returns
from pipeline.config.schema import AlgoConfig
from pipeline.data.batch import Batch
from pipeline.envs.spaces import nest
from pipeline.models.actor_critic import ActorCritic
from pipeline.models.auxiliary import Features, Rows
from pipeline.models.normalizers import AllReduce

_LARGEST_LOG_RATIO = 3.0  # a stale row with a negative advantage would otherwise have no limit on its gradient


class Objective:
    """The losses of an actor-critic on batches of sequences."""

    def __init__(self, model: ActorCritic, all_reduce: AllReduce | None = None) -> None:
        self._model = model
        self._all_reduce = all_reduce

    def evaluate(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor, Features]:
        """Return the actions' log-probabilities, the entropies and the normalised values, [T, B] each, and features."""
        mask = batch.mask if batch.mask.shape[-1] else None
        policy, values, features = self._model.unroll(
            batch.observations, batch.initial_state, mask, batch.first, batch.spare_rows, (batch.action, batch.reward)
        )
        log_probs = policy.log_prob(batch.action.flatten(0, 1))
        return log_probs.view_as(values), policy.entropy().reshape_as(values), values, features

    def loss(
        self, batch: Batch, algo: AlgoConfig, entropy_coef: float | Tensor, fresh: bool
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the loss and its parts. A `fresh` batch, one not trained on before, updates the return normaliser.

        Advantages come from this pass's values, so they follow the weights through lag and through epochs.
        """
        moments = self._model.returns
        log_probs, entropies, values, features = self.evaluate(batch)
        weights = losses.mean_weights(batch.valid)
        log_ratios = (log_probs - batch.log_prob).clamp(-20, _LARGEST_LOG_RATIO)
        ratios = log_ratios.exp()
        with torch.no_grad():
            targets, advantages = _estimate(batch, moments.undo(values), ratios, algo)
            if fresh and self._model.spec.config.normalize_returns:
                moments.update(targets.flatten(), batch.valid.flatten(), self._all_reduce)
            if algo.normalize_advantages:
                advantages = losses.standardized(advantages, weights)
            else:
                advantages = advantages / moments.scale
            targets = moments(targets)
            approx_kl = losses.average(ratios - 1 - log_ratios, weights)

        if algo.clip is not None:
            policy_loss = losses.clipped_policy_loss(ratios, advantages, algo.clip, weights)
        else:
            if algo.returns == "vtrace":
                advantages = advantages * ratios.detach().clamp(max=algo.vtrace_rho)
            policy_loss = losses.policy_gradient_loss(log_probs, advantages, weights)
        value_loss = losses.value_loss(values, targets, weights)
        entropy = losses.average(entropies, weights)
        loss = policy_loss + algo.value_coef * value_loss - entropy_coef * entropy
        parts = {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy, "approx_kl": approx_kl}
        for name, metrics in self._auxiliary_metrics(batch, features).items():
            # Selected, not only weighted: a head may give anything for a row that is not valid.
            means = {key: losses.average(rows.float().where(batch.valid, 0), weights) for key, rows in metrics.items()}
            parts = {f"{name}_{key}": mean for key, mean in means.items()} | parts
            loss = loss + float(self._model.spec.config.auxiliary[name].get("weight", 1)) * means["loss"]
        if algo.loss_reduction == "sum":
            loss = loss * batch.valid.sum()
        return loss, parts

    def _auxiliary_metrics(self, batch: Batch, features: Features) -> dict[str, dict[str, Tensor]]:
        if not self._model.auxiliary:
            return {}
        observation = nest(self._model.spec.observation_space, batch.observations)
        return self._model.auxiliary.metrics(
            features, Rows(observation, batch.action, batch.reward, batch.valid, batch.ended)
        )


def _estimate(batch: Batch, values: Tensor, ratios: Tensor, algo: AlgoConfig) -> returns.Estimate:
    rewards = batch.reward if algo.reward_clip is None else batch.reward.clamp(-algo.reward_clip, algo.reward_clip)
    steps = returns.link_steps(rewards, values, batch.next_value, batch.valid, batch.terminated, batch.ended)
    if algo.returns == "vtrace":
        return returns.vtrace(steps, ratios, algo.gamma, algo.gae_lambda, algo.vtrace_rho, algo.vtrace_c)
    if algo.returns == "nstep":
        return returns.n_step(steps, algo.gamma)
    return returns.gae(steps, algo.gamma, algo.gae_lambda)
