"""Choosing actions outside training: with a policy that has a memory, or at random."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from pipeline.envs.actions import ActionCodec
from pipeline.envs.game import Turn
from pipeline.envs.masks import MaskReader


class SeatPolicies:
    """One policy that plays one episode, with a recurrent state and a stream of samples for each seat.

    A game has one seat for each of `names`. Any other environment has no names and one seat, whose agent is None.
    `decide(agent, observation, state, mask, reward)`, if given, is called in place of `policy.act`.
    """

    def __init__(
        self, policy: Any, names: tuple[Any, ...], sample: bool, decide: Callable[..., Any] | None = None
    ) -> None:
        self.is_game = bool(names)
        self._policy = policy
        self._sample = sample
        self._decide = decide or self._ask_policy
        self._seats = {name: seat for seat, name in enumerate(names or (None,))}
        self._states = np.zeros((len(self._seats), policy.state_size), np.float32)  # [seats, S]
        self._rewards = dict.fromkeys(names, 0.0)  # since each agent's last action
        if self.is_game:
            seed = policy.sampling[0]
            self._sampling = [(seed, seat, 0) for seat in range(len(names))]
        else:
            self._sampling = [policy.sampling]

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
        self._policy.sampling = self._sampling[seat]
        decision = self._decide(agent, observation, self._states[seat], mask, reward)
        self._states[seat] = decision.state
        self._sampling[seat] = self._policy.sampling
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

    def _ask_policy(self, _agent: Any, observation: Any, state: np.ndarray, mask: Any, reward: float) -> Any:
        return self._policy.act(observation, state, self._sample, mask, reward)


class RandomPlayer:
    """A player that draws uniformly from the legal actions."""

    def __init__(self, codec: ActionCodec, seed: int) -> None:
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
