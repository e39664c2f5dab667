"""The configuration of one role: the run's, with what `policies.ROLE` overrides."""

import copy
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TypeVar

from pipeline.config.parse import parse_role
from pipeline.config.schema import Config, RoleConfig
from pipeline.errors import ConfigError, did_you_mean

T = TypeVar("T")


def role_settings(config: Config, role: str | None) -> RoleConfig:
    """Return the content of `policies.ROLE`. A run whose agents share one policy has the role None."""
    return RoleConfig(**config.policies.get(role or "") or {})


def role_config(config: Config, role: str | None) -> Config:
    """Return the configuration that a role is trained with. That of the role None is `config` itself."""
    if role is None:
        return config
    own = role_settings(config, role)
    model, algo = parse_role(config, own)
    init_from = own.init_from or config.init_from
    # Without `policies`, since another role's overrides need not fit on top of this one's.
    return replace(copy.deepcopy(config), model=model, algo=algo, init_from=init_from, policies={})


def require_known_roles(config: Config, roles: Collection[str | None]) -> None:
    """Refuse `policies` that do not fit the roles which the environment has turned out to have."""
    named = [role for role in roles if role is not None]
    for role in config.policies:
        if not named:
            raise ConfigError(
                f"policies.{role} is set, but the run has one policy and no roles. "
                "For a game, add env.roles=by_name. Otherwise set model and algo themselves."
            )
        if role not in named:
            hint = did_you_mean(role, named) or f" The roles are {', '.join(named)}."
            raise ConfigError(f"policies.{role} is set, but no role that has a policy is called {role}.{hint}")
    if all(role_settings(config, role).frozen for role in roles):
        raise ConfigError("Every role is frozen, so nothing would be trained. Set policies.ROLE.frozen=false for one.")


def lead_role(config: Config, roles: Collection[str | None]) -> str | None:
    """Return the first role that is trained. Wherever a run has one return, it is that role's."""
    return next((role for role in roles if not role_settings(config, role).frozen), next(iter(roles)))


def choose_role(by_role: Mapping[str | None, T], name: str | None) -> T:
    """Return the entry of the role that a user has named. None is the only entry."""
    if name in by_role:
        return by_role[name]
    if name is None and len(by_role) == 1:
        return next(iter(by_role.values()))
    if None in by_role:
        raise ConfigError(f"There is no role {name}, as all agents of this run share one policy. Leave it out.")
    known = [str(role) for role in by_role]
    if name is None:
        raise ConfigError(f"The run has a policy for each of {', '.join(known)}. Pick one with role= or --role.")
    hint = did_you_mean(name, known) or f" Use one of {', '.join(known)}."
    raise ConfigError(f"The run has no role {name}.{hint}")
