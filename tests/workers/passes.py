"""Random requests for the tests that compare forward passes."""

import torch

from pipeline.envs.actions import ActionCodec
from pipeline.envs.spaces import leaves_of
from pipeline.transport.ring import RingShape
from tests.models.builders import random_masks, random_noise, random_observations

CAPACITY = 20


def shape_of(model, masked):
    spec, codec = model.spec, ActionCodec(model.spec.action_space)
    return RingShape(
        rollouts=2,
        steps=4,
        observations=tuple((leaf.shape, leaf.dtype) for leaf in leaves_of(spec.observation_space, "observation")),
        action_size=codec.size,
        mask_size=sum(codec.choice_counts) if masked else 0,
        state_size=spec.config.state_size,
        log_keys=0,
    )


def answers(forward, model, masked, size):
    """To the same random requests, whichever pass is asked."""
    torch.manual_seed(size)
    spec = model.spec
    leaves = random_observations(spec.observation_space, size)
    requests = dict(zip(shape_of(model, masked).observation_names, leaves, strict=True))
    requests |= {"state": torch.randn(size, spec.config.state_size), "noise": random_noise(spec.action_space, size)}
    if masked:
        requests["mask"] = random_masks(spec.action_space, size)
    for name, values in requests.items():
        forward.inputs[name][:size] = values.numpy()
    return {name: values[:size].copy() for name, values in forward.run(size).items()}
