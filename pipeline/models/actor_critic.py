"""The whole network, one step at a time for acting and over sequences for learning."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pipeline.envs.actions import ActionCodec
from pipeline.envs.spaces import leaves_of
from pipeline.models.distributions import Distribution, PolicyHead
from pipeline.models.encoders import DefaultEncoder, UserEncoder
from pipeline.models.layers import initialized, join
from pipeline.models.normalizers import AddUp, RunningMoments, Standardize, leaf_normalizer
from pipeline.models.recurrent import LSTMStack
from pipeline.models.spec import ModelSpec

_MOMENTS_CHUNK = 2**20  # elements; they are copied as float64


class Prediction(NamedTuple):
    action: Tensor  # [B, action size], flat
    log_prob: Tensor  # [B]
    value: Tensor  # [B], in the rewards' units
    state: Tensor  # [B, S]


class Tower(nn.Module):
    """An encoder and the LSTMs after it."""

    def __init__(self, spec: ModelSpec, samples: list[Tensor]) -> None:
        super().__init__()
        self.encoder: nn.Module
        if spec.encoder:
            self.encoder = UserEncoder(spec.encoder, spec.observation_space)
        else:
            self.encoder = DefaultEncoder(leaves_of(spec.observation_space, "observation"), samples, spec.config)
        with torch.no_grad():
            features = self.encoder.eval()(samples).shape[1]
        self.encoder.train()
        self.core = LSTMStack(features, spec.config.lstm)


def build_model(spec: ModelSpec, seed: int = 0) -> "ActorCritic":
    """Leaves torch's random state, which may be the user's, as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return ActorCritic(spec)


class ActorCritic(nn.Module):
    """Takes raw observations, one tensor per leaf. The first tower feeds the policy and the last the value."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        config, leaves = spec.config, leaves_of(spec.observation_space, "observation")
        self.spec = spec
        self.bf16 = False  # for the encoders; set by `devices.place`
        self.normalizers = nn.ModuleList(
            leaf_normalizer(leaf, config.normalize_observations, keep_bytes=spec.encoder is None) for leaf in leaves
        )
        samples = self._normalize([torch.from_numpy(np.zeros((2, *leaf.shape), leaf.dtype)) for leaf in leaves])
        self._towers = [Tower(spec, samples) for _ in range(1 if config.shared_encoder else 2)]
        self.towers = nn.ModuleList(self._towers)
        features = self._towers[0].core.outputs
        self.policy_head = PolicyHead(features, ActionCodec(spec.action_space), config.initial_std)
        self.value_head = initialized(nn.Linear(features, 1), gain=0.1)
        self.returns = RunningMoments(())  # stays the identity unless it is updated

    def forward(
        self,
        observations: list[Tensor],  # [B, ...] per leaf
        state: Tensor,  # [B, S]
        mask: Tensor | None = None,  # [B, choices' values] bool
        noise: Tensor | None = None,  # [B, action size] uniform; None acts greedily
    ) -> Prediction:
        """Act. The predictor, evaluation and loaded policies all come through here."""
        outputs, states = [], []
        for tower, features, before in zip(self._towers, self._encode(observations), self._split(state), strict=True):
            output, after = tower.core(features, before)
            outputs.append(output)
            states.append(after)
        policy = self.policy_head(outputs[0], mask)
        action = policy.mode() if noise is None else policy.sample(noise)
        value = self.returns.undo(self.value_head(outputs[-1])[:, 0])
        return Prediction(action, policy.log_prob(action), value, join(states))

    def unroll(
        self,
        observations: list[Tensor],  # [T, B, ...] per leaf
        state: Tensor,  # [B, S], from before row 0
        mask: Tensor | None,  # [T, B, choices' values] bool
        first: Tensor,  # [T, B] bool
        spare_rows: bool,
    ) -> tuple[Distribution, Tensor]:
        """The policy over the T * B rows, and the normalised values, [T, B]."""
        encoded = self._encode([leaf.flatten(0, 1) for leaf in observations])
        outputs = [
            tower.core.unroll(features.unflatten(0, first.shape), before, first, spare_rows)
            for tower, features, before in zip(self._towers, encoded, self._split(state), strict=True)
        ]
        policy = self.policy_head(outputs[0].flatten(0, 1), None if mask is None else mask.flatten(0, 1))
        return policy, self.value_head(outputs[-1])[..., 0]

    def update_observation_moments(
        self,
        observations: list[Tensor],  # [T, B, ...] per leaf
        valid: Tensor,  # [T, B] bool
        add_up: AddUp | None = None,
    ) -> None:
        for normalizer, leaf in zip(self.normalizers, observations, strict=True):
            if isinstance(normalizer, Standardize):
                rows = max(1, _MOMENTS_CHUNK // max(1, leaf[0, 0].numel()))
                for part, used in zip(leaf.flatten(0, 1).split(rows), valid.flatten().split(rows), strict=True):
                    normalizer.moments.update(part, used, add_up)

    def _normalize(self, observations: list[Tensor]) -> list[Tensor]:
        return [normalizer(leaf) for normalizer, leaf in zip(self.normalizers, observations, strict=True)]

    def _encode(self, observations: list[Tensor]) -> list[Tensor]:
        inputs = self._normalize(observations)
        if not self.bf16:
            return [tower.encoder(inputs) for tower in self._towers]
        # Without the cache of cast weights, which a CUDA graph would go on using after they change.
        with torch.autocast(inputs[0].device.type, torch.bfloat16, cache_enabled=False):
            return [tower.encoder(inputs).float() for tower in self._towers]

    def _split(self, state: Tensor) -> tuple[Tensor, ...]:
        return (state,) if len(self._towers) == 1 else state.tensor_split(2, dim=1)
