"""What a network is built from. No torch, so that a run can be checked and laid out before importing it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from gymnasium import Space
from gymnasium.spaces import Dict

from pipeline.config.schema import ModelConfig
from pipeline.envs.actions import ActionCodec
from pipeline.errors import ConfigError
from pipeline.imports import bind_target

EncoderFactory = Callable[[Space], Any]
HeadFactory = Callable[[Any], Any]


@dataclass(frozen=True)
class Extensions:
    """The classes that a configuration names.

    Resolved in the main process, since a worker cannot import one from the user's script or notebook.
    """

    encoder: EncoderFactory | None = None
    heads: Mapping[str, HeadFactory] = field(default_factory=dict)

    @classmethod
    def find(cls, config: ModelConfig) -> Self:
        heads = {
            name: bind_target(
                {key: value for key, value in entry.items() if key != "weight"}, f"model.auxiliary.{name}"
            )
            for name, entry in config.auxiliary.items()
            if entry is not None
        }
        return cls(bind_target(config.encoder, "model.encoder") if config.encoder else None, heads)


@dataclass(frozen=True)
class ModelSpec:
    observation_space: Space
    action_space: Space
    config: ModelConfig
    extensions: Extensions = field(default_factory=Extensions)

    @property
    def input_space(self) -> Space:
        """The observation without its targets."""
        space, targets = self.observation_space, self.config.targets
        if not isinstance(space, Dict) or not targets:
            return space
        if not (kept := [(key, part) for key, part in space.spaces.items() if key not in targets]):
            raise ConfigError(f"model.targets={targets} leaves the network nothing to see. Take a key out of it.")
        return Dict(kept)


def last_step_size(config: ModelConfig, action_space: Space) -> int:
    """Floats after c and h in an agent's state: its previous action, and last of all its reward."""
    codec = ActionCodec(action_space)
    return sum(codec.choice_counts) + codec.continuous_size + 1 if config.core == "nav" else 0
