"""The part of a network that the `model` settings describe: normalisers, encoders and memory cores."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pipeline.envs.actions import ActionCodec
from pipeline.envs.spaces import Leaf, leaves_of
from pipeline.models.auxiliary import Features, Sizes
from pipeline.models.cores.interface import Core
from pipeline.models.cores.lstm import LSTMStack
from pipeline.models.cores.navigation import NavigationCore
from pipeline.models.cores.user import UserCore
from pipeline.models.encoders import CriticEncoder, DefaultEncoder, UserEncoder
from pipeline.models.interface import PolicyModel
from pipeline.models.layers import blank_observations, join
from pipeline.models.layout import CRITIC_STATE, ModelLayout, Shapes, require_state_fits
from pipeline.models.normalizers import AllReduce, Standardize, leaf_normalizer
from pipeline.models.previous_step import PreviousStep
from pipeline.models.spec import ModelSpec
from pipeline.transport.caches import Cache


class TowerOutput(NamedTuple):
    """What one tower computes, as [B, ...] for a step and [T, B, ...] for a sequence."""

    encoded: Tensor  # the core's input
    features: Tensor  # the core's output


class Tower(nn.Module):
    """An encoder and the core after it."""

    def __init__(
        self, spec: ModelSpec, leaves: list[Leaf], samples: list[Tensor], previous_step: PreviousStep | None
    ) -> None:
        """`leaves` are those that it sees: the policy's, and for a critic any of its own after them."""
        super().__init__()
        self.encoder: UserEncoder | DefaultEncoder | CriticEncoder
        if spec.extensions.encoder:
            self.encoder = UserEncoder(spec.extensions.encoder, spec.policy_space)
            shared = len(leaves_of(spec.policy_space, "observation"))
            if shared < len(leaves):
                self.encoder = CriticEncoder(self.encoder, leaves, samples, shared, spec.config)
        else:
            self.encoder = DefaultEncoder(leaves, samples, spec.config)
        with torch.no_grad():
            width = self.encoder.eval()(samples).shape[1]
        self.encoder.train()

        self.encoding_size = width
        self.core: Core
        action_size, reward_size = (previous_step.action_size, previous_step.reward_size) if previous_step else (0, 0)
        input_size = width + action_size + reward_size
        self.core_input_size = input_size
        if spec.config.core == "nav":
            # Where there are images, whatever else is observed counts as velocity.
            self.encoding_size = self.encoder.image_features or width
            velocity = width - self.encoding_size
            self.core = NavigationCore(self.encoding_size, velocity, action_size, reward_size, spec.config.lstm)
        elif spec.extensions.core:
            core = spec.extensions.core(input_size)
            self.core = core if spec.extensions.core_is_shipped else UserCore(core, input_size)
        else:
            self.core = LSTMStack(input_size, spec.config.lstm)


class Backbone(PolicyModel):
    """A model without heads. A subclass adds them on `feature_size` features, and writes `act`."""

    def __init__(self, spec: ModelSpec, towers: Sequence[str] = ("",), extras: Shapes | None = None) -> None:
        """Build one tower for each entry of `towers`, which is the prefix of the names of its state's parts.

        Only a tower named `CRITIC_STATE` sees the critic's own inputs.
        """
        super().__init__(spec)
        config = spec.config
        paths = [leaf.path for leaf in leaves_of(spec.observation_space, "observation")]
        leaves = leaves_of(spec.policy_space, "observation")
        policy_leaves = len(leaves)
        leaves += [
            leaf for leaf in leaves_of(spec.input_space, "observation") if set(leaf.path[:1]) & {*config.critic_only}
        ]
        self._input_places = [paths.index(leaf.path) for leaf in leaves]
        if spec.central_space:
            leaves += leaves_of(spec.central_space, "state")
            self._input_places.append(len(paths))
        previous = config.takes_previous_action, config.takes_previous_reward
        self.last_step = PreviousStep(ActionCodec(spec.action_space), *previous) if any(previous) else None

        keep_bytes = spec.extensions.encoder is None
        self.normalizers = nn.ModuleList(
            leaf_normalizer(leaf, config.normalize_observations, keep_bytes, config.normalize_pixels, config.images)
            for leaf in leaves
        )
        samples = self._normalize(self._network_inputs(blank_observations(spec.all_inputs, 2)))
        self._seen = [len(leaves) if prefix == CRITIC_STATE else policy_leaves for prefix in towers]
        self._towers = [Tower(spec, leaves[:seen], samples[:seen], self.last_step) for seen in self._seen]
        self.towers = nn.ModuleList(self._towers)
        self.encoding_size = self._towers[0].encoding_size
        self.core_input_size = self._towers[0].core_input_size
        self.feature_size = self._towers[0].core.output_size
        self.sizes = Sizes(spec.observation_space, spec.action_space, self.encoding_size, self.feature_size)

        self._state_sizes = [tower.core.state_size for tower in self._towers]
        if self.last_step:
            self._state_sizes.append(self.last_step.size)
        self.layout = ModelLayout(self._state_parts(towers), extras or {})
        require_state_fits(self.state_size)
        self._gives_updates = False

    def caches(self) -> tuple[Cache, ...]:
        """Return the towers' caches. A subclass that never reads its next state may put them in its layout."""
        starts = accumulate(self._state_sizes, initial=0)
        return tuple(
            cache.moved(start)
            for tower, start in zip(self._towers, starts, strict=False)
            for cache in tower.core.caches()
        )

    def answer_with_updates(self) -> None:
        self._gives_updates = True

    def step_towers(
        self,
        observations: list[Tensor],  # [B, ...] per leaf
        state: Tensor,  # [B, S]
    ) -> tuple[list[TowerOutput], list[Tensor]]:
        """Take one step. Returns each tower's output, and each tower's next state for `next_state`."""
        encodings = self._encode(observations)
        states = self._split(state)
        if self.last_step:
            previous = states.pop()
            encodings = [self.last_step.appended_to(encoded, previous) for encoded in encodings]
        outputs = []
        next_states = []
        for tower, encoded, before in zip(self._towers, encodings, states, strict=True):
            step = tower.core.update if self._gives_updates else tower.core
            features, after = step(encoded, before)
            outputs.append(TowerOutput(encoded, features))
            next_states.append(after)
        return outputs, next_states

    def next_state(self, tower_states: list[Tensor], action: Tensor) -> Tensor:
        """Return the flat state after a step in which `action` was chosen."""
        if self.last_step:  # whoever takes the action fills in its reward
            return join([*tower_states, self.last_step(action, torch.zeros_like(action[:, 0]))])
        return join(tower_states)

    def unroll_towers(
        self,
        observations: list[Tensor],  # [T, B, ...] per leaf
        state: Tensor,  # [B, S], from before row 0
        first: Tensor,  # [T, B] bool
        spare_rows: bool,  # whether each row just before a reset goes unused
        taken: tuple[Tensor, Tensor] | None = None,  # the rows' actions and rewards, if the core takes them
    ) -> list[TowerOutput]:
        """Run each tower over a batch of sequences."""
        encodings, states = self._core_inputs(observations, state, first, taken)
        outputs = []
        for tower, encoded, before in zip(self._towers, encodings, states, strict=True):
            unroll = tower.core.unroll_with_spare_rows if spare_rows else tower.core.unroll
            outputs.append(TowerOutput(encoded, unroll(encoded, before, first)))
        return outputs

    def state_after(
        self, observations: list[Tensor], state: Tensor, first: Tensor, taken: tuple[Tensor, Tensor]
    ) -> Tensor:
        """Return the state after the last row of some sequences, [B, S]. The arguments are as for `unroll_towers`."""
        encodings, states = self._core_inputs(observations, state, first, taken)
        parts = []
        for tower, encoded, own in zip(self._towers, encodings, states, strict=True):
            for inputs, reset in zip(encoded, first, strict=True):
                _, own = tower.core(inputs, own * ~reset[:, None])
            parts.append(own)
        if self.last_step:
            actions, rewards = taken
            parts.append(self.last_step(actions[-1], rewards[-1]))
        return join(parts)

    def head_inputs(self, tower: TowerOutput) -> Features:
        return Features(tower.encoded[..., : self.encoding_size], tower.features)

    def update_observation_moments(
        self,
        observations: list[Tensor],  # [T, B, ...] per leaf
        valid: Tensor,  # [T, B] bool
        all_reduce: AllReduce | None = None,
    ) -> None:
        """Add rows to the normalisers. A central input may be left out."""
        for normalizer, place in zip(self.normalizers, self._input_places, strict=True):
            if isinstance(normalizer, Standardize) and place < len(observations):
                normalizer.update(observations[place], valid, all_reduce)

    def _core_inputs(
        self, observations: list[Tensor], state: Tensor, first: Tensor, taken: tuple[Tensor, Tensor] | None
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Return the inputs of each tower's core, [T, B, size], and its part of the state."""
        flat = [leaf.flatten(0, 1) for leaf in observations]
        encodings = [encoded.unflatten(0, first.shape) for encoded in self._encode(flat)]
        states = self._split(state)
        if self.last_step:
            assert taken is not None
            actions, rewards = taken
            previous = self.last_step.before_each(states.pop(), actions, rewards, first)
            encodings = [self.last_step.appended_to(encoded, previous) for encoded in encodings]
        return encodings, states

    def _state_parts(self, prefixes: Sequence[str]) -> Mapping[str, int]:
        parts = {
            prefix + name: width
            for prefix, tower in zip(prefixes, self._towers, strict=True)
            for name, width in tower.core.state_parts().items()
        }
        return parts | self.last_step.state_parts() if self.last_step else parts

    def _network_inputs(self, observations: list[Tensor]) -> list[Tensor]:
        return [observations[place] for place in self._input_places]

    def _normalize(self, observations: list[Tensor]) -> list[Tensor]:
        return [normalizer(leaf) for normalizer, leaf in zip(self.normalizers, observations, strict=True)]

    def _encode(self, observations: list[Tensor]) -> list[Tensor]:
        inputs = self._normalize(self._network_inputs(observations))
        if not self.bf16:
            return [tower.encoder(inputs[:seen]) for tower, seen in zip(self._towers, self._seen, strict=True)]
        # Without the cache of cast weights, which a CUDA graph would go on using after they change.
        with torch.autocast(inputs[0].device.type, torch.bfloat16, cache_enabled=False):
            return [tower.encoder(inputs[:seen]).float() for tower, seen in zip(self._towers, self._seen, strict=True)]

    def _split(self, state: Tensor) -> list[Tensor]:
        return [state] if len(self._state_sizes) == 1 else list(state.split(self._state_sizes, dim=1))
