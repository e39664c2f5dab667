"""`pipeline.load_policy`: a trained network that acts on one raw observation at a time."""

import secrets
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium.spaces import Dict

from pipeline.accel.devices import resolve_device
from pipeline.envs.actions import ActionCodec
from pipeline.envs.game import learners_seat
from pipeline.envs.masks import MASK_KEY, MaskReader, observation_has_mask
from pipeline.envs.observations import ObservationReader
from pipeline.envs.seeding import AgentRandomness
from pipeline.errors import ConfigError
from pipeline.imports import add_to_path
from pipeline.models.build import build_model
from pipeline.models.interface import Outputs
from pipeline.models.spec import Extensions, ModelSpec
from pipeline.runs.checkpoints import Checkpoint, open_checkpoint
from pipeline.runs.restore import restore_weights


class Decision(NamedTuple):
    """What `Policy.act` returns."""

    action: Any  # in the action space
    value: float  # in the environment's reward units
    state: np.ndarray  # for the next call


class Policy:
    """A trained network that acts. Its normalisers are frozen, so acting changes nothing in `model`."""

    def __init__(self, checkpoint: Checkpoint, device: str = "cpu", extensions: Extensions | None = None) -> None:
        self.config = checkpoint.config
        self.weights_version = checkpoint.progress.get("updates", 0)
        self.observation_space = checkpoint.observation_space
        self.action_space = checkpoint.action_space
        self.from_selfplay: bool = checkpoint.progress.get("selfplay", False)
        self._device = resolve_device(device)
        spec = ModelSpec(
            self.observation_space,
            self.action_space,
            self.config.model,
            extensions or Extensions.find(self.config.model, self.config.algo._target_),
        )
        self.model = build_model(spec)
        restore_weights(self.model, checkpoint)
        self.model.to(self._device).eval()
        self.state_size = self.model.state_size
        parts = self.observation_space.spaces if isinstance(self.observation_space, Dict) else {}
        self._stand_ins = {key: parts[key].sample() for key in self.config.model.targets if key in parts}
        self._observations = ObservationReader(self.observation_space)
        self._actions = ActionCodec(self.action_space)
        self._masks = MaskReader(self._actions)
        self._mask_source = checkpoint.mask_source
        self.seed(secrets.randbits(63))

    def seed(self, seed: int) -> None:
        """Make the sampled actions repeat."""
        self.sampling = seed, 0, 0  # the seed, agent number and counter of the next draw

    def seats_in(self, names: tuple[Any, ...], seed: int) -> list[Any]:
        """Return those of a game's agents that this policy plays in the episode with that seed."""
        if self.from_selfplay and len(names) == 2:
            return [names[learners_seat(seed)]]
        return list(names)

    @torch.inference_mode()
    def act(
        self,
        observation: Any,
        state: np.ndarray | None = None,
        sample: bool = False,
        action_mask: Any = None,
        reward: float = 0.0,
    ) -> Decision:
        """Choose an action. `state` is None at an episode's start, and then the last call's.

        `action_mask` is needed only if it is not part of the observation. `reward` is the last step's, for
        `model=nav`, which takes it as an input.
        """
        return self._decision(self.model.act(*self._inputs(observation, state, sample, action_mask, reward)))

    @torch.inference_mode()
    def inspect(
        self,
        observation: Any,
        state: np.ndarray | None = None,
        sample: bool = False,
        action_mask: Any = None,
        reward: float = 0.0,
    ) -> tuple[Decision, dict[str, np.ndarray]]:
        """Act, and also return `probabilities`, or `mean` and `std`, and each auxiliary head's prediction by name."""
        out, details = self.model.inspect(*self._inputs(observation, state, sample, action_mask, reward))
        return self._decision(out), {name: values[0].cpu().numpy() for name, values in details.items()}

    def _inputs(self, observation: Any, state: Any, sample: bool, action_mask: Any, reward: float) -> tuple[Any, ...]:
        size = self.state_size
        is_first = state is None
        state = np.zeros(size, np.float32) if is_first else np.array(state, np.float32)
        if state.shape != (size,):
            raise ConfigError(f"state has shape {state.shape}, not {(size,)}. Pass None, or the last call's state.")
        reward_index = self.model.layout.reward_index
        if reward_index is not None and not is_first:
            state[reward_index] = reward
        if self._stand_ins and isinstance(observation, Mapping):  # the network does not see targets, so none is needed
            observation = {**observation, **self._stand_ins}
        leaves = self._observations.stack([observation])
        if action_mask is None and observation_has_mask(self.observation_space):
            action_mask = observation[MASK_KEY]
        if action_mask is None and self._mask_source:
            warnings.warn(
                f"This policy was trained with the masks of {self._mask_source}, and without one it may pick "
                "illegal actions. Pass action_mask=.",
                stacklevel=4,
            )
        mask = None
        if action_mask is not None and self._masks.size:
            mask = self._tensor(self._masks.stack([action_mask], live=np.ones(1, bool)))
        noise = self._tensor(self._draw_noise()) if sample else None
        return [self._tensor(leaf) for leaf in leaves], self._tensor(state[None]), mask, noise

    def _draw_noise(self) -> np.ndarray:
        """Return the next noise, [1, action size], as that agent would have drawn it in training."""
        seed, agent, counter = self.sampling
        self.sampling = seed, agent, counter + 1
        return AgentRandomness(seed, range(agent, agent + 1)).noise(counter, 1, self._actions.size)[0]

    def _decision(self, out: Outputs) -> Decision:
        (action,) = self._actions.each(out["action"].cpu().numpy())
        return Decision(action, out["value"].item(), out["state"][0].cpu().numpy())

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.tensor(array, device=self._device)


def load_policy(run: str | Path, device: str = "cpu", checkpoint: str | int = "last") -> Policy:
    """Load a policy from a run folder or one checkpoint. `checkpoint` is "last", "best" or a number of steps.

    Nothing is unpickled, but the classes of a custom encoder, core or algorithm are imported.
    """
    add_to_path(Path.cwd())
    return Policy(open_checkpoint(run, checkpoint)[1], device)
