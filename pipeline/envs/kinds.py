"""Building the group that steps each kind of environment. A new kind is a subclass of `EnvGroup`, chosen here."""

from contextlib import ExitStack

import numpy as np

from pipeline.envs.games import GameEnvs
from pipeline.envs.group import EnvGroup, Wrap
from pipeline.envs.probe import EnvFacts
from pipeline.envs.recipe import Recipe
from pipeline.envs.singles import SingleEnvs
from pipeline.envs.vector import VectorEnvs
from pipeline.errors import EnvError


def build_group(
    recipe: Recipe,
    facts: EnvFacts,
    numbers: range,
    seed: int,
    owner: ExitStack,
    wrap: Wrap | None = None,
    cursor: np.ndarray | None = None,
) -> EnvGroup | GameEnvs:
    """Build the environments with these numbers. The arguments are those of `EnvSet`."""
    kind: type[EnvGroup | GameEnvs]
    if facts.names:
        kind = GameEnvs
    elif facts.vector and wrap is None:  # a wrapper follows one environment
        kind = VectorEnvs
    else:
        kind = SingleEnvs
    return kind(recipe, facts, numbers, seed, owner, wrap, cursor)


def require_distinct(groups: list[EnvGroup | GameEnvs]) -> None:
    """Refuse a factory that has returned one object for several environments."""
    envs = [
        env.unwrapped.env if isinstance(group, GameEnvs) else env.unwrapped for group in groups for env in group.envs
    ]
    if len(set(map(id, envs))) < len(envs):
        raise EnvError(
            f"The factory {groups[0].name} returns the same environment every time. "
            "Build a new one inside it, as in `lambda: MyEnv()`."
        )
