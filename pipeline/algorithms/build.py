"""Building the algorithm that a configuration names."""

from typing import Any

import torch

from pipeline.accel.devices import place
from pipeline.algorithms.interface import Algorithm
from pipeline.algorithms.on_policy import OnPolicy
from pipeline.config.schema import Config
from pipeline.errors import ConfigError
from pipeline.imports import import_callable
from pipeline.models.interface import PolicyModel
from pipeline.ranks.collective import Collective


def build_algorithm(config: Config, model: PolicyModel, device: torch.device, collective: Collective) -> Algorithm:
    """Move the model to its device, and build its algorithm. torch's random state is seeded for that, and put back."""
    target = config.algo._target_
    kind: Any = import_callable(target, "algo._target_") if target else OnPolicy
    if collective.size > 1 and not kind.supports_ranks:
        raise ConfigError(
            f"algo._target_={target} does not combine the gradients of several ranks. "
            "Train it on one, or set topology.distributed=false."
        )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(config.seed + 1)  # the model's first weights came from the seed itself
        return kind(place(model, device, config.bf16), config, collective)
