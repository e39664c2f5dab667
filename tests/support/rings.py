"""Rings and requests for any model, outside a run."""

import numpy as np
import torch

from pipeline.actor.layout import ring_layout
from pipeline.actor.seating import Seating
from pipeline.config.schema import AlgoConfig, Config
from pipeline.envs.masks import MaskSource
from pipeline.envs.probe import EnvFacts
from pipeline.models.layout import observation_fields
from pipeline.transport.ring import Columns, Doorbells, create_rings
from tests.models.builders import random_masks, random_noise, random_observations

CAPACITY = 20


def layout_of(model, masked=False, rollouts=2, steps=4, names=()):
    spec = model.spec
    facts = EnvFacts(
        spec.observation_space, spec.action_space, MaskSource.INFO if masked else None, False, None, True, 0.0, names
    )
    return ring_layout(Config(algo=AlgoConfig(rollout=steps)), facts, model.layout, Seating(), rollouts)


def addresses_of(arena, layout, *widths):
    """Create one ring for each number of agents."""
    doorbells = Doorbells(*[arena.semaphore()] * 3)
    stops = np.cumsum(widths).tolist()
    groups = [range(stop - width, stop) for stop, width in zip(stops, widths, strict=True)]
    return create_rings(arena, layout, [(Columns(group, group), doorbells) for group in groups])


def random_request(model, masked, size):
    """Return the same inputs for the same size."""
    torch.manual_seed(size)
    spec = model.spec
    leaves = random_observations(spec.observation_space, size)
    request = dict(zip(observation_fields(layout_of(model).inputs), leaves, strict=True))
    request |= {"state": torch.randn(size, model.state_size), "noise": random_noise(spec.action_space, size)}
    if masked:
        request["mask"] = random_masks(spec.action_space, size)
    return {name: values.numpy() for name, values in request.items()}


def answers(forward, model, masked, size):
    """Return a pass's answers to `random_request`."""
    for name, values in random_request(model, masked, size).items():
        forward.inputs[name][:size] = values
    return {name: values[:size].copy() for name, values in forward.run(size).items()}
