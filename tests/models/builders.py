"""Networks, inputs and batches for any spaces, and encoders such as users write."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from torch import nn

from pipeline.config.schema import ModelConfig
from pipeline.data.batch import Batch
from pipeline.envs.actions import ActionCodec
from pipeline.envs.observations import ObservationReader
from pipeline.models.actor_critic import ActorCritic
from pipeline.models.spec import Extensions, ModelSpec

VECTOR, CHOICE = Box(-1, 1, (3,)), Discrete(3)
PICTURE = Box(0, 255, (40, 40, 3), np.uint8)
MIXED_OBSERVATIONS = Dict(picture=PICTURE, rest=Tuple([VECTOR, Discrete(4, start=2), MultiBinary(2)]))
MIXED_ACTIONS = Tuple([Box(-1, 1, (2,)), MultiDiscrete([2, 4]), MultiBinary(1)])

# By name: the arguments of `build_model`, and whether actions are masked.
KINDS = {
    "mlp": ({}, False),
    "masked lstm": ({"lstm": [8, 6]}, True),
    "separate value": ({"lstm": [8], "shared_encoder": False, "actions": Box(-1, 1, (2,))}, False),
    "convolutions": ({"observations": PICTURE}, False),
    "mixed spaces": ({"observations": MIXED_OBSERVATIONS, "actions": MIXED_ACTIONS, "lstm": [8]}, True),
    "gru": ({"memory": {"_target_": "pipeline.models.cores.gru.GRUStack", "widths": [8, 6]}}, False),
    "ssm": ({"memory": {"_target_": "pipeline.models.cores.ssm.SSMStack", "widths": [8, 6]}}, False),
    "attention": (
        {
            "memory": {"_target_": "pipeline.models.cores.attention.AttentionStack", "widths": [8], "window": 4},
            "previous_action": True,
        },
        False,
    ),
}


def build_model(observations=VECTOR, actions=CHOICE, encoder=None, seed=0, **settings):
    torch.manual_seed(seed)
    config = ModelConfig(**{"hidden": [16], "conv_features": 16, "activation": "tanh", "lstm": [], **settings})
    model = ActorCritic(ModelSpec(observations, actions, config, replace(Extensions.find(config), encoder=encoder)))
    with torch.no_grad():  # a new policy is almost uniform, whatever it is shown
        model.policy_head.linear.weight.mul_(100)
    return model


def dtypes_of_the_encoder(model):
    """Return a set that gains the dtype of each result of the encoder's linear layers. Hooks would stop graphs."""
    dtypes = set()

    def note(forward, inputs):
        result = forward(inputs)
        dtypes.add(result.dtype)
        return result

    for layer in model.towers[0].encoder.modules():
        if isinstance(layer, nn.Linear):
            layer.forward = partial(note, layer.forward)
    return dtypes


def random_observations(space, *shape):
    space.seed(int(torch.randint(2**30, ())))
    leaves = ObservationReader(space).stack([space.sample() for _ in range(np.prod(shape))])
    return [torch.tensor(leaf).unflatten(0, shape) for leaf in leaves]


def random_masks(action_space, *shape):
    """The last value of each choice is always legal."""
    counts = ActionCodec(action_space).choice_counts
    masks = torch.rand(*shape, sum(counts)) < 0.5
    masks[..., np.cumsum(counts) - 1] = True
    return masks


def random_noise(action_space, *shape):
    return torch.rand(*shape, ActionCodec(action_space).size).clamp(0.01, 0.99)


@torch.no_grad()
def play(model, steps=6, agents=4, masked=False, spare_rows=True):
    """A batch as the model itself would collect it, one step at a time, with episodes that end at random."""
    spec, shape = model.spec, (steps, agents)
    observations = random_observations(spec.observation_space, *shape)
    masks = random_masks(spec.action_space, *shape) if masked else torch.zeros(*shape, 0, dtype=torch.bool)
    valid, first, ended = torch.ones(steps + 1, agents).bool(), torch.zeros(steps + 1, agents).bool(), []
    state = initial_state = torch.randn(agents, model.state_size)
    for cache in model.layout.caches:
        state[:, cache.step_index] = torch.randint(2 * cache.entries, (agents,))
    predictions = []
    for t, noise in enumerate(random_noise(spec.action_space, *shape)):
        state = torch.where(first[t, :, None], 0, state)
        predictions.append(model([leaf[t] for leaf in observations], state, masks[t] if masked else None, noise))
        state = predictions[-1].state
        ended.append(valid[t] & (torch.rand(agents) < 0.3))
        valid[t + 1], first[t + 1] = (~ended[t], ~valid[t]) if spare_rows else (True, ended[t])
    action, log_prob, value, _ = map(torch.stack, zip(*predictions, strict=True))
    return Batch(
        observations=observations,
        initial_state=initial_state,
        mask=masks,
        valid=valid[:-1],
        first=first[:-1],
        action=action,
        value=value,
        version=torch.zeros(shape, dtype=torch.int64),
        reward=torch.randn(shape),
        terminated=torch.stack(ended) & (torch.rand(shape) < 0.5),
        ended=torch.stack(ended),
        next_value=torch.randn(shape),
        extras={"log_prob": log_prob},
        last_observations=[leaf[:1].clone() for leaf in observations],
        last_mask=masks[:1].clone(),
        spare_rows=spare_rows,
    )


class Dense(nn.Module):
    def __init__(self, observation_space, width=8):
        super().__init__()
        self.layer = nn.Linear(observation_space.shape[0], width)

    def forward(self, observations):
        return self.layer(observations).tanh()


class BatchNormalized(Dense):
    def __init__(self, observation_space):
        super().__init__(observation_space)
        self.norm = nn.BatchNorm1d(8)

    def forward(self, observations):
        return self.norm(super().forward(observations))


class Attending(Dense):
    """Holds -inf on purpose, as attention masks do."""

    def __init__(self, observation_space):
        super().__init__(observation_space)
        self.register_buffer("hidden_from_view", torch.tensor([0.0] * 7 + [-torch.inf]))

    def forward(self, observations):
        return (super().forward(observations) + self.hidden_from_view).softmax(-1)


class Recurrent(nn.Module):
    """Reads an observation as a sequence, and does as cuDNN's warning advises."""

    def __init__(self, observation_space):
        super().__init__()
        self.rnn = nn.GRU(1, 4, batch_first=True)

    def forward(self, observations):
        self.rnn.flatten_parameters()
        return self.rnn(observations[..., None])[0][:, -1]


class ReadsBack(Dense):
    """Branches on a tensor's value, which a CUDA graph cannot capture."""

    def forward(self, observations):
        return super().forward(observations if observations.isfinite().all() else observations.nan_to_num())
