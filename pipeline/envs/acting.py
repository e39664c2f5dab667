"""Choosing actions outside training: with a policy that has a memory, or at random."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
from gymnasium import Space

from pipeline.envs.actions import ActionCodec
from pipeline.envs.game import Turn, names_of
from pipeline.envs.masks import MaskReader
from pipeline.envs.roles import role_by_name
from pipeline.errors import ConfigError


def policies_by_agent(policies: Mapping[str | None, Any], env: Any) -> dict[Any, Any]:
    """Return the policy of each agent, or None for one whose role has none. The policy of the role None plays all."""
    if not names_of(env):
        if len(policies) > 1:
            raise ConfigError("The run has several roles, and this environment has one agent. Use its own game.")
        return {None: next(iter(policies.values()))}
    role_of = {name: role or role_by_name(name) for role, names in env.unwrapped.roles.items() for name in names}
    found = {name: policies.get(role_of[name]) or policies.get(None) for name in names_of(env)}
    if not any(found.values()):
        raise ConfigError(
            f"The policies are for {', '.join(map(str, policies))}, and the game's roles are "
            f"{', '.join(dict.fromkeys(role_of.values()))}. Give the agents their roles with env.roles."
        )
    return found


class SeatPolicies:
    """The policies that play one episode, with a recurrent state and a stream of samples for each seat.

    `policies` has one for each agent of a game, or None for one that is never asked. Any other environment has one
    seat, whose agent is None. `decide(agent, observation, state, mask, reward)`, if given, is called in place
    of `policy.act`.
    """

    def __init__(self, policies: Mapping[Any, Any], sample: bool, decide: Callable[..., Any] | None = None) -> None:
        self.is_game = None not in policies
        self.policies = policies
        self._sample = sample
        self._decide = decide or self._ask_policy
        self._seats = {name: seat for seat, name in enumerate(policies)}
        widest = max(policy.state_size for policy in policies.values() if policy)
        self._states = np.zeros((len(policies), widest), np.float32)  # [seats, S]; a narrower state ends in zeros
        self._rewards = dict.fromkeys(policies, 0.0)  # since each agent's last action
        if self.is_game:
            self._sampling = [(each.sampling[0] if each else 0, seat, 0) for seat, each in enumerate(policies.values())]
        else:
            self._sampling = [policies[None].sampling]

    def memory(self) -> tuple[np.ndarray, Any]:
        """Return copies of the recurrent state and the sampling state. In a game, each has one entry per seat."""
        if self.is_game:
            return self._states.copy(), list(self._sampling)
        return self._states[0].copy(), self._sampling[0]

    def restore_memory(self, state: np.ndarray, sampling: Any) -> None:
        """Continue from what `memory` returned."""
        self._states[:] = state
        self._sampling = list(sampling) if self.is_game else [sampling]

    def act(self, observation: Any, mask: Any, reward: float, agent: Any = None) -> Any:
        """Return one agent's action, and advance its memory. `reward` is what it earned since its last action."""
        seat = self._seats[agent]
        policy = self.policies[agent]
        policy.sampling = self._sampling[seat]
        state = self._states[seat, : policy.state_size]
        decision = self._decide(agent, observation, state, mask, reward)
        state[:] = decision.state
        self._sampling[seat] = policy.sampling
        return decision.action

    def act_in_turn(self, turn: Turn, only: Collection[Any] | None = None) -> dict[Any, Any]:
        """Return the actions of the agents that must act in a game's turn, or of those of them that are in `only`.

        Pass every turn, even one in which none of them acts, because its rewards and endings count.
        """
        for name, reward in turn["rewards"].items():
            self._rewards[name] += turn["training_rewards"].get(name, reward)
        for name in turn["ended"]:  # the agent may join again, and then starts afresh
            self._states[self._seats[name]] = 0.0
            self._rewards[name] = 0.0
        actions = {}
        for name, observation in turn["acting"].items():
            if only is None or name in only:
                actions[name] = self.act(observation, turn["masks"][name], self._rewards[name], name)
                self._rewards[name] = 0.0
        return actions

    def _ask_policy(self, agent: Any, observation: Any, state: np.ndarray, mask: Any, reward: float) -> Any:
        return self.policies[agent].act(observation, state, self._sample, mask, reward)


class RandomPlayer:
    """A player that draws uniformly from the legal actions."""

    def __init__(self, codec: ActionCodec, seed: int | np.random.Generator) -> None:
        self._codec = codec
        self._masks = MaskReader(codec)
        self._random = np.random.default_rng(seed)

    def choose(self, mask: Any) -> Any:
        """Return a random action that `mask` allows. With None, every action is allowed."""
        codec = self._codec
        scores = self._random.random(self._masks.size) + 1  # above 0, which is an illegal action's score
        if mask is not None and self._masks.size:
            legal = self._masks.stack([mask], np.ones(1, bool))[0]
            scores = np.where(legal, scores, 0.0)
        scores_by_choice = np.split(scores, np.cumsum(codec.choice_counts, dtype=int))[:-1]
        choices = [part.argmax() for part in scores_by_choice]
        continuous = self._random.uniform(-1, 1, codec.continuous_size)
        return codec.each(np.array([[*choices, *continuous]], np.float32))[0]


def random_players(action_spaces: Mapping[Any, Space], seed: int) -> dict[Any, RandomPlayer]:
    """Return a player for each agent. They all draw from one stream."""
    random = np.random.default_rng(seed)
    return {agent: RandomPlayer(ActionCodec(space), random) for agent, space in action_spaces.items()}
