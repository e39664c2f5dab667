"""What the algorithms do with a model's auxiliary heads: adding their losses, and their bonuses to the rewards."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from pipeline.algorithms import losses
from pipeline.data.batch import BONUS, Batch, like_rows
from pipeline.envs.spaces import nest
from pipeline.models.auxiliary import Features, Heads, Rows, TrainingRows
from pipeline.models.spec import ModelSpec


def rows_of(batch: Batch, spec: ModelSpec) -> TrainingRows:
    observation = nest(spec.observation_space, batch.observations)
    return TrainingRows(observation, batch.action, batch.reward, batch.valid, batch.ended).knowing(
        first=batch.first, state=batch.initial_state, mask=batch.legal, old_log_prob=batch.extras.get("log_prob")
    )


def head_weights(spec: ModelSpec) -> dict[str, float]:
    """Return the weight of each head's loss, which a callback may have changed."""
    return {name: float(entry.get("weight", 1)) for name, entry in spec.config.auxiliary.items() if entry is not None}


def add_head_losses(
    loss: Tensor, heads: Heads, spec: ModelSpec, features: Features, rows: Rows
) -> tuple[Tensor, dict[str, Tensor]]:
    """Return the loss with each head's weighted share, and the means of the heads' metrics."""
    weights = losses.mean_weights(rows.valid)
    loss_weights = head_weights(spec)
    parts: dict[str, Tensor] = {}
    for name, metrics in heads.metrics(features, rows).items():
        # Selected, not only weighted: a head may give anything for a row that is not valid.
        means = {key: losses.average(each.float().where(rows.valid, 0), weights) for key, each in metrics.items()}
        parts = {f"{name}_{key}": mean for key, mean in means.items()} | parts
        loss = loss + loss_weights[name] * means["loss"]
    return loss, parts


@torch.no_grad()
def with_bonus(
    batch: Batch, heads: Heads, spec: ModelSpec, features_of: Callable[[Batch], Features]
) -> tuple[Batch, dict[str, float]]:
    """Return a round with the heads' bonus in its extras, and each head's mean bonus. Its rewards stay as they are."""
    if not heads.give_bonus:
        return batch, {}
    following = [
        after.where(like_rows(batch.has_next, after), before)
        for before, after in zip(batch.observations, batch.next_observations, strict=True)
    ]
    rows = rows_of(batch, spec).knowing(next_observation=nest(spec.observation_space, following))
    bonuses = heads.bonuses(features_of(batch), rows)
    weights = losses.mean_weights(batch.valid)
    means = {f"{name}_bonus": losses.average(bonus, weights).item() for name, bonus in bonuses.items()}
    return replace(batch, extras={**batch.extras, BONUS: torch.stack(list(bonuses.values())).sum(0)}), means
