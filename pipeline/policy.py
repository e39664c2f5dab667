"""`pipeline.load_policy`: a trained network that acts on raw observations."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from pipeline.accel.devices import resolve_device
from pipeline.config.roles import lead_role
from pipeline.envs.actions import ActionCodec
from pipeline.envs.game import learners_seat
from pipeline.envs.seeding import AgentRandomness
from pipeline.envs.spaces import leaves_of
from pipeline.errors import ConfigError
from pipeline.imports import add_to_path
from pipeline.models.actor_critic import ActorCritic
from pipeline.models.auxiliary import PolicyFeatures
from pipeline.models.build import build_model
from pipeline.models.inputs import InputReader, Inputs
from pipeline.models.interface import Outputs
from pipeline.models.spec import Extensions, ModelSpec
from pipeline.runs.checkpoints import Checkpoint, open_checkpoint, save_checkpoint
from pipeline.runs.restore import restore_weights

_POLICYS_PROGRESS = "steps", "updates", "selfplay", "role"  # the rest of a checkpoint's is for a resume


class Decision(NamedTuple):
    """What `Policy.act` returns. From `act_batch`, each field has a leading batch axis."""

    action: Any  # in the action space
    value: Any  # in the environment's reward units; None if the critic has inputs of its own that it was not given
    state: np.ndarray  # for the next call


class Policy:
    """A trained network that acts. Its normalisers are frozen, so acting changes nothing in `model`."""

    def __init__(self, checkpoint: Checkpoint, device: str = "cpu", extensions: Extensions | None = None) -> None:
        checkpoint = checkpoint.role(None)
        self.role: str | None = checkpoint.progress.get("role")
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
            checkpoint.central_space,
        )
        self.model = build_model(spec)
        restore_weights(self.model, checkpoint)
        self.model.to(self._device).eval()
        self.state_size = self.model.state_size
        self._reader = InputReader(spec, self.model.layout, checkpoint.mask_source)
        self._actions = ActionCodec(self.action_space)
        progress = {key: checkpoint.progress[key] for key in _POLICYS_PROGRESS if key in checkpoint.progress}
        self._description = replace(checkpoint, model={}, optimizer={}, resume={}, progress=progress)
        self.seed(secrets.randbits(63))

    def seed(self, seed: int) -> None:
        """Make the sampled actions repeat."""
        self.sampling = seed, 0, 0  # the seed, agent number and counter of the next draw

    def seats_in(self, names: tuple[Any, ...], seed: int) -> list[Any]:
        """Return those of a game's agents that it plays in the episode with that seed, if it can play them all."""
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

        `action_mask` is needed only if it is not part of the observation. `reward` is the last step's, for a model
        that takes it as an input: `model=nav`, or any with `model.previous_reward=true`.
        """
        inputs = self._read_one(observation, state, action_mask, reward)
        return self._decision(self.model.act(*self._arguments(inputs, sample)), inputs)

    @torch.inference_mode()
    def act_batch(
        self,
        observations: Any,
        state: np.ndarray | None = None,
        first: Any = None,
        sample: bool = False,
        action_mask: Any = None,
        reward: Any = 0.0,
    ) -> Decision:
        """Do as `act` for many agents, with a leading batch axis throughout. A row's state is zeroed where `first`.

        `observations` are nested as a vector environment's are, or are a list. The actions are nested in the same way.
        """
        rows = self._reader.rows_of(observations)
        inputs = self._read(rows, self._reader.states(state, (len(rows),), first, reward), action_mask)
        out = {name: each.cpu().numpy() for name, each in self.model.act(*self._arguments(inputs, sample)).items()}
        return Decision(self._actions.batched(out["action"]), out["value"] if inputs.has_value else None, out["state"])

    @torch.inference_mode()
    def inspect(
        self,
        observation: Any,
        state: np.ndarray | None = None,
        sample: bool = False,
        action_mask: Any = None,
        reward: float = 0.0,
    ) -> tuple[Decision, dict[str, np.ndarray]]:
        """Act, and also return `probabilities` (and R2D2's `q_values`) or `mean` and `std`, and heads' predictions."""
        inputs = self._read_one(observation, state, action_mask, reward)
        out, details = self.model.inspect(*self._arguments(inputs, sample))
        return self._decision(out, inputs), {name: values[0].cpu().numpy() for name, values in details.items()}

    def unroll(
        self,
        observation: Any,
        action: Any,
        reward: Any = None,
        first: Any = None,
        state: Any = None,
        action_mask: Any = None,
    ) -> PolicyFeatures:
        """Run an actor-critic over sequences, with gradients, and return what an auxiliary head gets as `features`.

        The arguments are [T, B, ...] arrays or tensors, like a head's `rows`: the observation is nested, and actions
        are flat. By default the rewards are zero, and each sequence is one episode from its start.
        """
        model = self.model
        if not isinstance(model, ActorCritic):
            raise ConfigError(
                "unroll() needs the on-policy network of algo=appo, impala or a3c, and this policy is a "
                f"{type(model).__name__}. Use act()."
            )
        leaves, shape = self._sequences(observation)
        leaves += map(self._as_tensor, self._reader.blank_central(shape))
        action = self._as_tensor(action).float().reshape(*shape, self._actions.size)
        reward = action.new_zeros(shape) if reward is None else self._as_tensor(reward).float()
        first = action.new_zeros(shape, dtype=torch.bool) if first is None else self._as_tensor(first).bool()
        state = action.new_zeros(shape[1], self.state_size) if state is None else self._as_tensor(state)
        if state.shape != (shape[1], self.state_size):
            raise ConfigError(f"state has shape {tuple(state.shape)}, not {(shape[1], self.state_size)}. Pass None.")
        mask = None if action_mask is None else self._as_tensor(action_mask).bool()
        return model.policy_features(model.unroll(leaves, state, mask, first, False, (action, reward)), action)

    def fit_normalizers(self, observation: Any) -> None:
        """Add [T, B, ...] observations to the running moments, as training does with each round."""
        leaves, shape = self._sequences(observation)
        backbone: Any = self.model.acting_part
        backbone.update_observation_moments(leaves, torch.ones(shape, dtype=torch.bool, device=self._device))

    def save(self, path: str | Path) -> Path:
        """Write the weights as they are now, in a file that `load_policy`, `init_from` and the commands take."""
        path = Path(path).expanduser()
        try:
            save_checkpoint(path, replace(self._description, model=self.model.state_dict()))
        except OSError as error:
            raise ConfigError(f"Cannot write {path}: {error.strerror}. Choose another path.") from None
        return path

    def _sequences(self, observation: Any) -> tuple[list[torch.Tensor], torch.Size]:
        """Return the leaves of a nested observation, [T, B, ...] each, and [T, B]."""
        tensors = []
        for leaf in leaves_of(self.observation_space, "observation"):
            values = self._as_tensor(leaf.pick(observation))
            if values.shape[2:] != leaf.shape or values.ndim < 2:
                raise ConfigError(
                    f"{leaf.name} has shape {tuple(values.shape)}, and must have two axes before {leaf.shape}: "
                    "time and sequences. For single steps, add a first axis of size 1."
                )
            tensors.append(values.to(getattr(torch, leaf.dtype.name)))
        return tensors, tensors[0].shape[:2]

    def _as_tensor(self, values: Any) -> torch.Tensor:
        return torch.as_tensor(values, device=self._device)

    def _read_one(self, observation: Any, state: Any, action_mask: Any, reward: float) -> Inputs:
        states = self._reader.states(state, (), None, reward)[None]
        return self._reader.read([observation], states, None if action_mask is None else [action_mask])

    def _read(self, observations: Sequence[Any], states: np.ndarray, masks: Any) -> Inputs:
        if not len(observations):
            raise ConfigError("observations is empty. Give one row or more.")
        return self._reader.read(observations, states, masks)

    def _arguments(self, inputs: Inputs, sample: bool) -> tuple[Any, ...]:
        mask = None if inputs.mask is None else self._tensor(inputs.mask)
        noise = self._draw_noise(len(inputs.state)) if sample else None
        return [self._tensor(leaf) for leaf in inputs.observations], self._tensor(inputs.state), mask, noise

    def _draw_noise(self, rows: int) -> torch.Tensor:
        """Return the next noise, [rows, action size], as consecutive agents would have drawn it in training."""
        seed, agent, counter = self.sampling
        self.sampling = seed, agent, counter + 1
        agents = range(agent, agent + rows)
        noise = AgentRandomness(seed, agents).noise(counter, 1, self._actions.size)[0]
        return self.model.acting_part.agent_noise(self._tensor(noise), self._tensor(np.array(agents, np.float32)))

    def _decision(self, out: Outputs, inputs: Inputs) -> Decision:
        (action,) = self._actions.each(out["action"].cpu().numpy())
        return Decision(action, out["value"].item() if inputs.has_value else None, out["state"][0].cpu().numpy())

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.tensor(array, device=self._device)


def load_policy(
    run: str | Path, device: str = "cpu", checkpoint: str | int = "last", role: str | None = None
) -> Policy:
    """Load a policy from a run folder or one checkpoint. `checkpoint` is "last", "best" or a number of steps.

    A run with several roles needs the name of one. Nothing is unpickled, but the classes of a custom encoder, core or
    algorithm are imported.
    """
    add_to_path(Path.cwd())
    return Policy(open_checkpoint(run, checkpoint)[1].role(role), device)


def policies_of(
    checkpoint: Checkpoint, device: str = "cpu", extensions: Mapping[str | None, Extensions] | None = None
) -> dict[str | None, Policy]:
    """Return each policy of a checkpoint by its role, beginning with the first that was trained."""
    stored = checkpoint.by_role
    roles = dict.fromkeys([lead_role(checkpoint.config, stored), *stored])
    return {role: Policy(stored[role], device, (extensions or {}).get(role)) for role in roles}
