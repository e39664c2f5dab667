"""R2D2 (Kapturowski et al., 2019): double Q-learning on sequences from replay."""

from collections.abc import Iterator

import torch

from pipeline.algorithms.interface import Progress, Update
from pipeline.algorithms.losses import average, mean_weights
from pipeline.algorithms.off_policy import Losses, OffPolicy
from pipeline.algorithms.q_learning import rescaled_targets, td_loss
from pipeline.algorithms.replayed import next_only, present_and_next
from pipeline.algorithms.settings import ON_POLICY_SETTINGS, SAC_SETTINGS
from pipeline.config.schema import Config
from pipeline.data.batch import Batch
from pipeline.models.q_network import QNetwork, unrescale
from pipeline.ranks.collective import Collective
from pipeline.replay.sample import Sample


class R2D2(OffPolicy):
    model_class = QNetwork
    unused_settings = (*ON_POLICY_SETTINGS, *SAC_SETTINGS)
    model: QNetwork
    target: QNetwork

    def __init__(self, model: QNetwork, config: Config, collective: Collective) -> None:
        super().__init__(model, config, collective)
        self._set_exploration()

    def train(self, batch: Batch, progress: Progress) -> Iterator[Update]:
        self._set_exploration()
        return super().train(batch, progress)

    def losses(self, sample: Sample) -> Losses:
        has_masks = sample.mask.shape[-1] > 0
        present, following = present_and_next(self.model, sample)
        with torch.no_grad():
            next_mask = sample.following(sample.mask[sample.burn_in :]) if has_masks else None
            # The model picks the next action and the target network values it (van Hasselt et al., 2016).
            next_action = self.model.q_values(following.features, next_mask).greedy()
            next_q = self.target.q_values(next_only(self.target, sample).features, next_mask).of(next_action)
            targets = rescaled_targets(sample.returns, sample.discounts, next_q)
        mask = sample.trained(sample.mask) if has_masks else None
        q = self.model.q_values(present.features, mask).of(sample.trained(sample.action))
        errors = q - targets
        loss = td_loss(errors, sample.weights)
        mean_q = average(unrescale(q.detach()), mean_weights(sample.valid))
        return Losses(loss, errors, {"q_loss": loss, "q": mean_q}, present)

    def _set_exploration(self) -> None:
        self.model.epsilon.fill_(self.hyperparameters.epsilon)
        self.model.epsilon_exponent.fill_(self.hyperparameters.epsilon_exponent)
