"""Refusing a network that cannot fit in memory, before any of it is allocated."""

import os
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from pipeline.config.schema import ModelConfig
from pipeline.envs.actions import ActionCodec
from pipeline.envs.images import as_image
from pipeline.envs.spaces import leaves_of
from pipeline.errors import ConfigError
from pipeline.models.spec import ModelSpec

_FLOAT_BYTES = 4
_COPIES = 3  # of each parameter: itself, its gradient, and at least one moment of the optimiser
_GIB = 2**30


class _Layer(NamedTuple):
    """A lower bound on the size of one layer."""

    cause: str  # the setting or the space that makes it so wide
    width: int
    parameters: int


def require_room(spec: ModelSpec, batch_size: int) -> None:
    """Raise `ConfigError` if a lower bound on the memory of one gradient step is more than the machine has."""
    layers = list(_layers(spec))
    needed = _FLOAT_BYTES * sum(_COPIES * layer.parameters + batch_size * layer.width for layer in layers)
    limit = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > limit:
        parameters = sum(layer.parameters for layer in layers)
        widest = max(layers, key=lambda layer: layer.width)
        raise ConfigError(
            f"The network needs at least {needed / _GIB:,.1f} GiB, for {parameters:,} parameters and "
            f"algo.batch_size={batch_size}, and this machine has {limit / _GIB:,.1f} GiB. "
            f"Its widest part comes from {widest.cause}. Make that smaller."
        )


def _layers(spec: ModelSpec) -> Iterator[_Layer]:
    """Yield the layers whose size the settings and the spaces decide. A user's own module counts for nothing."""
    config = spec.config
    leaves = leaves_of(spec.input_space, "observation")
    vectors = [leaf for leaf in leaves if not as_image(leaf, config.images)]
    for leaf in vectors:
        yield _Layer(f"{leaf.name}, which becomes {leaf.flat_size:,} inputs", leaf.flat_size, 0)
    width = 1
    if spec.extensions.encoder is None:
        width = sum(leaf.flat_size for leaf in vectors)
        for outputs in config.hidden if vectors else ():
            yield _Layer(f"model.hidden={config.hidden}", outputs, width * outputs)
            width = outputs
        features = (len(leaves) - len(vectors)) * config.conv_features
        yield _Layer(f"model.conv_features={config.conv_features}", features, features)
        width += features
    key = "model.lstm"
    widths = config.lstm
    if config.memory:
        key = "model.memory.widths"
        widths = config.memory.get("widths", []) if spec.extensions.core_is_shipped else []
        width = 1
    if isinstance(widths, list) and all(isinstance(outputs, int) for outputs in widths):  # the core refuses any other
        for outputs in widths:
            yield _Layer(f"{key}={widths}", outputs, _least_parameters(config, width, outputs))
            width = outputs // 4 if config.memory else outputs  # an ssm layer gives a quarter of its width
    if spec.extensions.algorithm_is_shipped:  # one of SAC's critics
        for inputs, outputs in pairwise([width, *config.critic_hidden]):
            yield _Layer(f"model.critic_hidden={config.critic_hidden}", outputs, inputs * outputs)
    codec = ActionCodec(spec.action_space)
    logits = sum(codec.choice_counts) + codec.continuous_size
    yield _Layer(f"the action space, which needs {logits:,} outputs", logits, width * logits)


def _least_parameters(config: ModelConfig, inputs: int, width: int) -> int:
    """Return a lower bound on the parameters of one layer of a shipped core."""
    if config.memory and not config.memory["_target_"].endswith("GRUStack"):
        return (inputs + width // 2) * width  # the layers before and after the memory
    return 3 * (inputs + width) * width  # a GRU's gates; an LSTM has 4
