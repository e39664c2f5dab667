"""`env.roles`: which of a game's agents share a policy."""

import re
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from gymnasium import Space

from pipeline.envs.spaces import same_layout
from pipeline.errors import ConfigError, EnvError

RoleSetting = str | Mapping[str, Any] | None  # the value of `env.roles`
Roles = dict[str | None, tuple[Any, ...]]  # the agents of each role; the role None is one policy for all
SpacesOf = Callable[[Any], tuple[Space, Space]]  # an agent's observation space and action space


def role_by_name(agent: Any) -> str:
    """Return an agent's name without a trailing _N."""
    return re.sub(r"(?<=.)_\d+$", "", str(agent))


def assign_roles(agents: Sequence[Any], setting: RoleSetting, spaces_of: SpacesOf) -> Roles:
    if setting is None:
        setting = "by_name" if _difference(agents, spaces_of) else "shared"
    if setting == "shared":
        return {None: tuple(agents)}
    if isinstance(setting, Mapping):
        return dict(match_globs(agents, setting, "env.roles").items())
    role_of = role_by_name if setting == "by_name" else str
    return {role: tuple(each for each in agents if role_of(each) == role) for role in map(role_of, agents)}


def match_globs(agents: Sequence[Any], globs: Mapping[str, Any], setting: str) -> dict[str, tuple[Any, ...]]:
    """Return the agents that each key's glob, or list of globs, matches. Every agent must be matched by one key."""
    listed = ", ".join(map(str, agents))
    groups = {}
    for key, value in globs.items():
        patterns = [str(pattern) for pattern in (value if isinstance(value, list) else [value])]
        for pattern in patterns:
            if not any(_matches(agent, pattern) for agent in agents):
                raise ConfigError(f"{setting}: {pattern!r}, of {key}, matches no agent. The agents are {listed}.")
        groups[str(key)] = tuple(agent for agent in agents if any(_matches(agent, pattern) for pattern in patterns))
    for agent in agents:
        owners = [key for key, members in groups.items() if agent in members]
        if not owners:
            raise ConfigError(f"{setting}: no glob matches the agent {agent}. Add one, or widen one.")
        if len(owners) > 1:
            raise ConfigError(f"{setting}: the agent {agent} is matched by {' and '.join(owners)}. Narrow a glob.")
    return groups


def require_shared_spaces(roles: Roles, spaces_of: SpacesOf) -> None:
    for role, agents in roles.items():
        difference = _difference(agents, spaces_of)
        if difference:
            whose = "The agents" if role is None else f"The agents of the role {role}"
            raise EnvError(
                f"{whose} share one policy, but {difference}. Give them different roles, as with "
                "env.roles=per_agent, or pad them to one space with a wrapper (env.wrappers)."
            )


def _matches(agent: Any, pattern: str) -> bool:
    return str(agent) == pattern or fnmatchcase(str(agent), pattern)


def _difference(agents: Sequence[Any], spaces_of: SpacesOf) -> str | None:
    """Describe the first difference in the agents' spaces that one network could not serve."""
    first, *others = agents
    for place, kind in enumerate(("observation_space", "action_space")):
        ours = spaces_of(first)[place]
        for other in others:
            theirs = spaces_of(other)[place]
            # Actions are scaled to their bounds, so those must agree too.
            if not (theirs == ours or (kind == "observation_space" and same_layout(theirs, ours))):
                return f"the {kind} of {first} is {ours} and that of {other} is {theirs}"
    return None
