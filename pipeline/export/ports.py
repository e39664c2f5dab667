"""The inputs and outputs of an exported policy: their names, types and order."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from gymnasium.spaces import Dict

from pipeline.envs.actions import ActionCodec
from pipeline.envs.masks import MASK_KEY, observation_has_mask
from pipeline.envs.spaces import Leaf, leaves_of
from pipeline.errors import ConfigError
from pipeline.models.actor_critic import ActorCritic
from pipeline.models.interface import PolicyModel
from pipeline.models.layout import PREVIOUS_REWARD
from pipeline.models.spec import ModelSpec


@dataclass(frozen=True)
class Port:
    """One input or output of the file."""

    name: str
    role: str  # observation, action_mask, state, reward, action, value or distribution
    shape: tuple[int, ...]  # after the batch axis
    dtype: str = "float32"
    path: tuple[Any, ...] = ()  # the keys that lead to it in a nested observation or action

    def after_step(self) -> Self:
        return replace(self, name=f"next_{self.name}")


class Ports:
    """All inputs and outputs of one model's file."""

    def __init__(self, model: PolicyModel, masked: bool, has_value: bool = True, logits: bool = False) -> None:
        """`masked` says that the environment gave action masks."""
        spec = model.spec
        codec = ActionCodec(spec.action_space)
        seen = {leaf.path for leaf in leaves_of(spec.input_space, "observation")}
        every = _leaf_ports(leaves_of(spec.observation_space, "observation"), "observation")

        self.mask: list[Port] = []  # flattened and joined, they are the network's mask
        if codec.choice_counts and observation_has_mask(spec.observation_space):
            self.mask = _mask_parts(every, spec, codec)
        elif codec.choice_counts and masked:
            self.mask = [Port(MASK_KEY, MASK_KEY, (sum(codec.choice_counts),), "bool")]
        self.observations = [port for port in every if port.path in seen or port in self.mask]

        # In the order of the network's state, which ends with the reward.
        parts = model.layout.state
        self.state = [Port(name, "state", (width,)) for name, width in parts.items() if name != PREVIOUS_REWARD]
        self.reward = [Port(PREVIOUS_REWARD, "reward", ())] if PREVIOUS_REWARD in parts else []

        self.actions = _leaf_ports(codec.leaves, "action")
        self.inputs = list(dict.fromkeys([*self.observations, *self.mask, *self.state, *self.reward]))
        self.value = [Port("value", "value", ())] if has_value else []
        self.distribution = _distribution_ports(model, codec) if logits else []
        self.outputs = [*self.actions, *self.value, *(port.after_step() for port in self.state), *self.distribution]


def _distribution_ports(model: PolicyModel, codec: ActionCodec) -> list[Port]:
    if not isinstance(model, ActorCritic) or (codec.continuous_size and model.spec.config.distribution != "gaussian"):
        raise ConfigError(
            "--logits needs an actor-critic whose actions are discrete or Gaussian, and not one of R2D2, SAC, "
            "model.distribution=tanh or beta. Leave it out."
        )
    sizes = {"logits": sum(codec.choice_counts), "mean": codec.continuous_size, "std": codec.continuous_size}
    return [Port(name, "distribution", (size,)) for name, size in sizes.items() if size]


def _leaf_ports(leaves: Iterable[Leaf], role: str) -> list[Port]:
    ports: dict[str, Port] = {}
    for leaf in leaves:
        name = ".".join(map(str, (role, *leaf.path)))
        while name in ports:  # a key may hold a dot itself
            name += "_"
        ports[name] = Port(name, role, tuple(map(int, leaf.shape)), np.dtype(leaf.space.dtype).name, leaf.path)
    return list(ports.values())


def _mask_parts(observations: list[Port], spec: ModelSpec, codec: ActionCodec) -> list[Port]:
    """Return the ports of the mask. One that is a dictionary goes by the action space's order, and not by its own."""
    assert isinstance(spec.observation_space, Dict)
    keyed = isinstance(spec.observation_space[MASK_KEY], Dict)
    prefixes = [(MASK_KEY, *leaf.path) for leaf in codec.choice_leaves] if keyed else [(MASK_KEY,)]
    return [port for prefix in prefixes for port in observations if port.path[: len(prefix)] == prefix]
