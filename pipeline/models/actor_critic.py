"""The whole network, one step at a time for acting and over sequences for learning."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pipeline.envs.actions import ActionCodec
from pipeline.envs.spaces import leaves_of
from pipeline.models.auxiliary import Features, Heads, Sizes
from pipeline.models.cores.lstm import LSTMStack
from pipeline.models.cores.navigation import LastStep, NavigationCore
from pipeline.models.distributions import Distribution, PolicyHead
from pipeline.models.encoders import DefaultEncoder, UserEncoder
from pipeline.models.layers import initialized, join
from pipeline.models.normalizers import AllReduce, RunningMoments, Standardize, leaf_normalizer
from pipeline.models.spec import ModelSpec, last_step_size


class Prediction(NamedTuple):
    action: Tensor  # [B, action size], flat
    log_prob: Tensor  # [B]
    value: Tensor  # [B], in the rewards' units
    state: Tensor  # [B, S]


class Unrolled(NamedTuple):
    policy: Distribution  # over the T * B rows
    values: Tensor  # [T, B], normalised
    features: Features


class Tower(nn.Module):
    """An encoder and the LSTMs after it."""

    def __init__(self, spec: ModelSpec, samples: list[Tensor], last_step: int) -> None:
        super().__init__()
        self.encoder: UserEncoder | DefaultEncoder
        if spec.extensions.encoder:
            self.encoder = UserEncoder(spec.extensions.encoder, spec.input_space)
        else:
            self.encoder = DefaultEncoder(leaves_of(spec.input_space, "observation"), samples, spec.config)
        with torch.no_grad():
            self.encoding = features = self.encoder.eval()(samples).shape[1]
        self.encoder.train()
        self.core: NavigationCore | LSTMStack
        if last_step:  # where there are images, whatever else is observed counts as velocity
            self.encoding = self.encoder.image_features or features
            self.core = NavigationCore(self.encoding, features - self.encoding, last_step, spec.config.lstm)
        else:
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
        config, leaves, codec = spec.config, leaves_of(spec.input_space, "observation"), ActionCodec(spec.action_space)
        paths = [leaf.path for leaf in leaves_of(spec.observation_space, "observation")]
        self._inputs = [paths.index(leaf.path) for leaf in leaves]
        self._state_sizes = config.state_size, last_step_size(config, spec.action_space)
        self.state_size = sum(self._state_sizes)
        self.last_step = LastStep(codec) if self._state_sizes[1] else None
        self.spec = spec
        self.bf16 = False  # for the encoders; set by `devices.place`
        keep_bytes = spec.extensions.encoder is None
        self.normalizers = nn.ModuleList(
            leaf_normalizer(leaf, config.normalize_observations, keep_bytes, config.normalize_pixels) for leaf in leaves
        )
        samples = self._normalize([torch.from_numpy(np.zeros((2, *leaf.shape), leaf.dtype)) for leaf in leaves])
        self._towers = [Tower(spec, samples, self._state_sizes[1]) for _ in range(1 if config.shared_encoder else 2)]
        self.towers = nn.ModuleList(self._towers)
        features = self._towers[0].core.outputs
        self.policy_head = PolicyHead(features, codec, config.initial_std)
        self.value_head = initialized(nn.Linear(features, 1), gain=0.1)
        self.returns = RunningMoments(())  # stays the identity unless it is updated
        sizes = Sizes(spec.observation_space, spec.action_space, self._towers[0].encoding, features)
        self.auxiliary = Heads(spec.extensions.heads, sizes)

    @property
    def runs_users_code(self) -> bool:
        return bool(self.spec.extensions.encoder or self.spec.extensions.heads)

    def forward(
        self,
        observations: list[Tensor],  # [B, ...] per leaf
        state: Tensor,  # [B, S]
        mask: Tensor | None = None,  # [B, choices' values] bool
        noise: Tensor | None = None,  # [B, action size] uniform; None acts greedily
    ) -> Prediction:
        """Act. The predictor, evaluation and loaded policies all come through here."""
        return self._act(observations, state, mask, noise)[0]

    def inspect(
        self, observations: list[Tensor], state: Tensor, mask: Tensor | None = None, noise: Tensor | None = None
    ) -> tuple[Prediction, dict[str, Tensor]]:
        """Act, and also give the whole distribution and the auxiliary heads' predictions, each [B, ...]."""
        prediction, policy, encoded, output = self._act(observations, state, mask, noise)
        return prediction, policy.describe() | self.auxiliary.predictions(self._features(encoded, output))

    def unroll(
        self,
        observations: list[Tensor],  # [T, B, ...] per leaf
        state: Tensor,  # [B, S], from before row 0
        mask: Tensor | None,  # [T, B, choices' values] bool
        first: Tensor,  # [T, B] bool
        spare_rows: bool,
        taken: tuple[Tensor, Tensor] | None = None,  # the rows' actions and rewards, for the nav core
    ) -> Unrolled:
        encoded = [
            each.unflatten(0, first.shape) for each in self._encode([leaf.flatten(0, 1) for leaf in observations])
        ]
        if self.last_step:
            assert taken is not None
            state, initial = state.split(self._state_sizes, dim=1)
            last_steps = self.last_step.before_each(initial, *taken, first)
            encoded = [torch.cat([features, last_steps], dim=-1) for features in encoded]
        outputs = [
            tower.core.unroll(features, before, first, spare_rows)
            for tower, features, before in zip(self._towers, encoded, self._split(state), strict=True)
        ]
        policy = self.policy_head(outputs[0].flatten(0, 1), None if mask is None else mask.flatten(0, 1))
        return Unrolled(policy, self.value_head(outputs[-1])[..., 0], self._features(encoded[0], outputs[0]))

    def update_observation_moments(
        self,
        observations: list[Tensor],  # [T, B, ...] per leaf
        valid: Tensor,  # [T, B] bool
        all_reduce: AllReduce | None = None,
    ) -> None:
        for normalizer, leaf in zip(self.normalizers, self._seen(observations), strict=True):
            if isinstance(normalizer, Standardize):
                normalizer.update(leaf, valid, all_reduce)

    def _act(
        self, observations: list[Tensor], state: Tensor, mask: Tensor | None, noise: Tensor | None
    ) -> tuple[Prediction, Distribution, Tensor, Tensor]:
        encoded, outputs, states, last_step = self._encode(observations), [], [], self.last_step
        if last_step:
            state, before = state.split(self._state_sizes, dim=1)
            encoded = [torch.cat([features, before], dim=-1) for features in encoded]
        for tower, features, before in zip(self._towers, encoded, self._split(state), strict=True):
            output, after = tower.core(features, before)
            outputs.append(output)
            states.append(after)
        policy = self.policy_head(outputs[0], mask)
        action = policy.mode() if noise is None else policy.sample(noise)
        value = self.returns.undo(self.value_head(outputs[-1])[:, 0])
        if last_step:  # whoever takes the action fills in its reward
            states.append(last_step(action, torch.zeros_like(value)))
        return Prediction(action, policy.log_prob(action), value, join(states)), policy, encoded[0], outputs[0]

    def _features(self, encoded: Tensor, output: Tensor) -> Features:
        return Features(encoded[..., : self._towers[0].encoding], output)

    def _seen(self, observations: list[Tensor]) -> list[Tensor]:
        return [observations[index] for index in self._inputs]

    def _normalize(self, observations: list[Tensor]) -> list[Tensor]:
        return [normalizer(leaf) for normalizer, leaf in zip(self.normalizers, observations, strict=True)]

    def _encode(self, observations: list[Tensor]) -> list[Tensor]:
        inputs = self._normalize(self._seen(observations))
        if not self.bf16:
            return [tower.encoder(inputs) for tower in self._towers]
        # Without the cache of cast weights, which a CUDA graph would go on using after they change.
        with torch.autocast(inputs[0].device.type, torch.bfloat16, cache_enabled=False):
            return [tower.encoder(inputs).float() for tower in self._towers]

    def _split(self, state: Tensor) -> tuple[Tensor, ...]:
        return (state,) if len(self._towers) == 1 else state.tensor_split(2, dim=1)
