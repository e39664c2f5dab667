"""What a network is built from. It imports no torch, so that a run can be checked before torch is loaded."""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any, Self

from gymnasium import Space
from gymnasium.spaces import Dict, Tuple

from pipeline.config.schema import ModelConfig, is_shipped_algorithm
from pipeline.envs.masks import MASK_KEY
from pipeline.errors import ConfigError, did_you_mean
from pipeline.imports import bind_target, import_callable

EncoderFactory = Callable[[Space], Any]
CoreFactory = Callable[[int], Any]
HeadFactory = Callable[[Any], Any]

_SHIPPED_CORES = "pipeline.models.cores."


@dataclass(frozen=True)
class Extensions:
    """The classes that a configuration names.

    They are resolved in the main process, since a worker cannot import one from the user's script or notebook.
    """

    encoder: EncoderFactory | None = None
    heads: Mapping[str, HeadFactory] = field(default_factory=dict)
    core: CoreFactory | None = None
    core_is_shipped: bool = False
    model_class: Callable[["ModelSpec"], Any] | None = None  # the algorithm's; None is the actor-critic
    algorithm_is_shipped: bool = False

    @classmethod
    def find(cls, config: ModelConfig, algorithm: str | None = None) -> Self:
        """Import the classes. `algorithm` is the value of `algo._target_`."""
        heads = {
            name: bind_target(
                {key: value for key, value in entry.items() if key != "weight"}, f"model.auxiliary.{name}"
            )
            for name, entry in config.auxiliary.items()
            if entry is not None
        }
        return cls(
            encoder=bind_target(config.encoder, "model.encoder") if config.encoder else None,
            heads=heads,
            core=bind_target(config.memory, "model.memory") if config.memory else None,
            core_is_shipped=config.memory is not None and config.memory["_target_"].startswith(_SHIPPED_CORES),
            model_class=_model_class_of(algorithm) if algorithm else None,
            algorithm_is_shipped=is_shipped_algorithm(algorithm),
        )

    @property
    def has_users_code(self) -> bool:
        has_users_core = self.core is not None and not self.core_is_shipped
        return bool(self.encoder or self.heads or has_users_core or self.has_users_model)

    @property
    def has_users_model(self) -> bool:
        return self.model_class is not None and not self.algorithm_is_shipped


def _model_class_of(algorithm: str) -> Callable[["ModelSpec"], Any]:
    if is_shipped_algorithm(algorithm):  # importing it now would load torch before the workers have started
        return partial(_build_shipped_model, algorithm)
    found = import_callable(algorithm, "algo._target_")
    if not hasattr(found, "model_class"):
        raise ConfigError(
            f"algo._target_={algorithm} is not an algorithm. Subclass pipeline.algorithms.interface.Algorithm."
        )
    return found.model_class


def _build_shipped_model(algorithm: str, spec: "ModelSpec") -> Any:
    found: Any = import_callable(algorithm, "algo._target_")
    return found.model_class(spec)


@dataclass(frozen=True)
class ModelSpec:
    """The spaces, the settings and the classes of one network."""

    observation_space: Space
    action_space: Space
    config: ModelConfig
    extensions: Extensions = field(default_factory=Extensions)
    central_space: Space | None = None  # of a central critic's input

    @property
    def all_inputs(self) -> Space:
        """The space of the leaves that the model is given: the observation's, and then any central input."""
        return Tuple([self.observation_space, self.central_space]) if self.central_space else self.observation_space

    @property
    def input_space(self) -> Space:
        """The observation space without its targets."""
        return _without(self.observation_space, self.config.targets, "model.targets")

    @property
    def policy_space(self) -> Space:
        """The part of `input_space` that the policy acts on."""
        space = self.input_space
        keys = self.config.critic_only
        known = [key for key in space.spaces if key != MASK_KEY] if isinstance(space, Dict) else []
        for key in keys:
            if key not in known:
                hint = did_you_mean(key, known) or f" Use one of {', '.join(map(str, known))}."
                raise ConfigError(
                    f"model.critic_only: the observation has no top-level key {key} that could be kept from the "
                    f"policy.{hint if known else ' Make the observation a Dict, with that key.'}"
                )
        return _without(space, keys, "model.critic_only")


def _without(space: Space, keys: list[str], setting: str) -> Space:
    if not isinstance(space, Dict) or not keys:
        return space
    kept = [(key, part) for key, part in space.spaces.items() if key not in keys]
    if not kept:
        raise ConfigError(f"{setting}={keys} leaves the network nothing to see. Take a key out of it.")
    return Dict(kept)


def overrides_to_match(
    wanted: ModelConfig, given: ModelConfig, ignoring: Collection[str] = (), section: str = "model"
) -> str:
    """Return the overrides that turn `given` into the network `wanted`, or "" if they are one network already."""
    others = _settings(given)
    ignored = {"initial_std", *ignoring}  # the standard deviation is among the weights
    differing = {key: value for key, value in _settings(wanted).items() if value != others[key] and key not in ignored}
    return " ".join(f"{section}.{key}={_as_override(value)}" for key, value in differing.items())


def _settings(config: ModelConfig) -> dict[str, Any]:
    resolved = {"previous_action": config.takes_previous_action, "previous_reward": config.takes_previous_reward}
    return asdict(config) | resolved


def _as_override(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_as_override(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_as_override, value)) + "]"
    return json.dumps(value) if value is None else str(value)
