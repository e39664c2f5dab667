"""Building the algorithm that a configuration names."""

import logging
from typing import Any

import torch

from pipeline.accel.devices import place
from pipeline.algorithms.interface import Algorithm
from pipeline.algorithms.on_policy import OnPolicy
from pipeline.config.schema import AlgoConfig, Config
from pipeline.errors import ConfigError
from pipeline.imports import check_arguments, import_callable
from pipeline.models.interface import PolicyModel
from pipeline.ranks.collective import Collective

log = logging.getLogger(__name__)


def build_algorithm(config: Config, model: PolicyModel, device: torch.device, collective: Collective) -> Algorithm:
    """Move the model to its device, and build its algorithm. torch's random state is seeded for that, and put back."""
    target = config.algo._target_
    kind: Any = import_callable(target, "algo._target_") if target else OnPolicy
    if collective.size > 1 and not kind.supports_ranks:
        raise ConfigError(
            f"algo._target_={target} does not combine the gradients of several ranks. "
            "Train it on one, or set topology.distributed=false."
        )
    check_arguments(kind, config.algo.kwargs, "algo.kwargs", positional=3)
    usual = AlgoConfig()
    unused = [f"algo.{key}" for key in kind.unused_settings if getattr(config.algo, key) != getattr(usual, key)]
    if unused:
        log.warning("The algorithm %s does not use %s.", kind.__name__, ", ".join(unused))
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(config.seed + 1)  # the model's first weights came from the seed itself
        return kind(place(model, device, config.bf16), config, collective, **config.algo.kwargs)
