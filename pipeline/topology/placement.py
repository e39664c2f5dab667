"""What `device=auto` means for one run, where there is a GPU."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from pipeline.config.roles import role_config
from pipeline.config.schema import Config
from pipeline.envs.images import as_image
from pipeline.envs.probe import EnvFacts
from pipeline.envs.spaces import leaves_of

SIZES = "sizes"  # in a checkpoint's progress: a rank's number of `envs`, and the learner's kind of `device`
_LARGEST_CPU_WORK = 2**24  # multiply-adds in the forward pass of one batch, which take a core under a millisecond


def chosen_device(config: Config, facts: EnvFacts, ranks: int, earlier: Mapping[str, Any]) -> str:
    """Return the setting `device`, or cpu in place of auto. `earlier` is the progress of a run that is resumed."""
    if config.device != "auto":
        return config.device
    may_leave_gpu = ranks == 1 and (not earlier or earlier.get(SIZES, {}).get("device") == "cpu")
    is_small = all(_is_small(role_config(config, role.role), role) for role in facts.by_role)
    return "cpu" if may_leave_gpu and is_small else "auto"


def _is_small(config: Config, facts: EnvFacts) -> bool:
    """Return whether a network is an MLP so small that a GPU's launches and copies would take longer than it does."""
    model = config.model
    leaves = leaves_of(facts.observation_space, "observation")
    is_mlp = not (model.has_core or model.encoder or model.auxiliary or config.algo._target_)
    if not is_mlp or model.critic_has_own_inputs or any(as_image(leaf, model.images) for leaf in leaves):
        return False
    widths = [sum(leaf.flat_size for leaf in leaves), *model.hidden]
    towers = 1 if model.shared_encoder else 2
    return towers * config.algo.batch_size * sum(map(math.prod, pairwise(widths))) <= _LARGEST_CPU_WORK
