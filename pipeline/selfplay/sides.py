"""The two sides of a game in self-play."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pipeline.envs.probe import EnvFacts
from pipeline.envs.roles import match_globs, role_by_name
from pipeline.errors import ConfigError


class Side(NamedTuple):
    """One player or one team."""

    name: str
    agents: tuple[Any, ...]
    roles: tuple[str | None, ...]  # of those agents


def find_sides(facts: EnvFacts, teams: Mapping[str, Any] | None, env_name: str) -> tuple[Side, Side]:
    """Return the sides that `teams` names, or else the two roles, the two agents or the two kinds of name."""
    if teams and facts.names:
        members = match_globs(facts.names, teams, "teams")
    elif len(facts.by_role) > 1:
        members = {str(role.role): role.names for role in facts.roles}
    elif len(facts.names) == 2:
        members = {str(name): (name,) for name in facts.names}
    else:
        kinds = map(role_by_name, facts.names)
        members = {kind: tuple(name for name in facts.names if role_by_name(name) == kind) for kind in kinds}
    if len(members) != 2:
        cure = "Use one, such as env=tictactoe"
        if len(facts.names) > 2:
            cure = 'Name the two with +callbacks.selfplay.args.teams={red:"GLOB",blue:"GLOB"}'
        raise ConfigError(
            f"Self-play needs a PettingZoo game of two players or two teams, and {env_name} has {len(members) or 1}. "
            f"{cure}, or leave the selfplay callback out."
        )
    first, second = (
        Side(name, agents, tuple(role.role for role in facts.by_role if set(role.names) & set(agents)))
        for name, agents in members.items()
    )
    common = set(first.roles) & set(second.roles)
    if common and first.roles != second.roles:
        raise ConfigError(
            f"The role {common.pop()} plays on both sides, and another on only one. "
            "With env.roles, give each side roles of its own, or both the same."
        )
    return first, second
