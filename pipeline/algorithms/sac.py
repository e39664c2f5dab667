"""Soft actor-critic (Haarnoja et al., 2018), with a tuned temperature."""

import torch

from pipeline.algorithms.losses import average, mean_weights
from pipeline.algorithms.off_policy import Losses, OffPolicy
from pipeline.algorithms.q_learning import soft_policy_loss, soft_targets, td_loss, temperature_loss
from pipeline.algorithms.replayed import next_only, present_and_next
from pipeline.algorithms.settings import ON_POLICY_SETTINGS, R2D2_SETTINGS
from pipeline.config.schema import Config
from pipeline.data.batch import Batch
from pipeline.envs.actions import ActionCodec
from pipeline.models.normalizers import AllReduce
from pipeline.models.soft_actor_critic import SoftActorCritic
from pipeline.ranks.collective import Collective
from pipeline.replay.sample import Sample


class SAC(OffPolicy):
    """The losses of the critics, the actor and the temperature each reach only their own weights, in one step."""

    model_class = SoftActorCritic
    unused_settings = (*ON_POLICY_SETTINGS, *R2D2_SETTINGS)
    model: SoftActorCritic
    target: SoftActorCritic

    def __init__(self, model: SoftActorCritic, config: Config, collective: Collective) -> None:
        self._action_size = ActionCodec(model.spec.action_space).size
        super().__init__(model, config, collective, noise_size=2 * self._action_size)

    def observe(self, batch: Batch, all_reduce: AllReduce | None) -> None:
        if self.model.spec.config.normalize_returns:
            algo = self.hyperparameters
            rewards = batch.trained_rewards(algo.reward_clip)
            self.model.critics.fit_unit(rewards.flatten(), batch.valid.flatten(), algo.gamma, all_reduce)
            self.target.critics.change_unit(self.model.critics.unit)

    def losses(self, sample: Sample) -> Losses:
        algo = self.hyperparameters
        actor = self.model.actor
        critics = self.model.critics
        log_ratio = self.model.temperature["log_ratio"]
        temperature = algo.initial_temperature * log_ratio.detach().exp()
        # From here on the L x B rows are one axis.
        noise, next_noise = sample.noise.flatten(0, 1).chunk(2, dim=1)
        weights = sample.weights.flatten()
        plain_weights = mean_weights(sample.valid).flatten()
        present, following = present_and_next(actor, sample)
        summary = actor.summary(present).flatten(0, 1)

        with torch.no_grad():
            next_policy = actor.policy(actor.summary(following).flatten(0, 1))
            next_action, next_log_probs = next_policy.sample_with_log_prob(next_noise)
            next_summary = actor.summary(next_only(self.target.actor, sample)).flatten(0, 1)
            next_q = self.target.critics(next_summary, next_action)
            returns = sample.returns.flatten()
            targets = soft_targets(returns, sample.discounts.flatten(), next_q, next_log_probs, temperature)
        q = critics(summary, sample.trained(sample.action).flatten(0, 1))  # [2, L x B]
        errors = q - targets
        q_loss = td_loss(errors / critics.unit, weights)

        action, log_probs = actor.policy(summary.detach()).sample_with_log_prob(noise)
        policy_loss = soft_policy_loss(critics(summary.detach(), action, frozen=True), log_probs, temperature, weights)
        target_entropy = -self._action_size if algo.target_entropy is None else algo.target_entropy
        loss = q_loss + policy_loss + temperature_loss(log_ratio, log_probs.detach(), target_entropy, plain_weights)
        metrics = {
            "q_loss": q_loss,
            "policy_loss": policy_loss,
            "q": average(q.detach().amin(0), plain_weights),
            "entropy": -average(log_probs.detach(), plain_weights),
            "temperature": temperature,
        }
        return Losses(loss, errors.detach().abs().mean(0).view_as(sample.valid), metrics, present)
