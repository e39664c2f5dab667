"""Players for a game outside training: one policy in every seat, and chance."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from pipeline.envs.actions import ActionCodec
from pipeline.envs.game import Turn
from pipeline.envs.masks import MaskReader


class Troupe:
    """A policy that plays each of its agents with a memory and a stream of samples of its own, for one episode."""

    def __init__(
        self, policy: Any, names: tuple[Any, ...], sample: bool, decide: Callable[..., Any] | None = None
    ) -> None:
        """`decide(agent, observation, state, mask, reward)`, if given, asks the policy in place of `act`."""
        self._policy, self._names, self._sample, self._decide = policy, names, sample, decide or self._act
        self.state = np.zeros((len(names), policy.state_size), np.float32)  # [seats, S]
        self.sampling = [(policy.sampling[0], seat, 0) for seat in range(len(names))]
        self._rewards = dict.fromkeys(names, 0.0)  # since each one's last action

    def choose(self, turn: Turn, only: Collection[Any] | None = None) -> dict[Any, Any]:
        """Give it every turn, even those in which it does not act."""
        for name, reward in turn["rewards"].items():
            self._rewards[name] += turn["training_rewards"].get(name, reward)
        for name in turn["ended"]:  # it may join again
            self.state[self._names.index(name)] = self._rewards[name] = 0
        actions = {}
        for name, observation in turn["acting"].items():
            if only is None or name in only:
                seat, policy = self._names.index(name), self._policy
                policy.sampling = self.sampling[seat]
                decision = self._decide(name, observation, self.state[seat], turn["masks"][name], self._rewards[name])
                actions[name], self.state[seat] = decision.action, decision.state
                self.sampling[seat], self._rewards[name] = policy.sampling, 0.0
        return actions

    def _act(self, _agent: Any, observation: Any, state: np.ndarray, mask: Any, reward: float) -> Any:
        return self._policy.act(observation, state, self._sample, mask, reward)


class RandomPlayer:
    def __init__(self, codec: ActionCodec, seed: int) -> None:
        self._codec, self._masks, self._random = codec, MaskReader(codec), np.random.default_rng(seed)

    def choose(self, mask: Any) -> Any:
        """Uniformly among the legal actions."""
        codec, scores = self._codec, self._random.random(self._masks.size) + 1
        if mask is not None and self._masks.size:
            scores *= self._masks.stack([mask], np.ones(1, bool))[0]
        choices = [part.argmax() for part in np.split(scores, np.cumsum(codec.choice_counts, dtype=int))[:-1]]
        return codec.each(np.array([[*choices, *self._random.uniform(-1, 1, codec.continuous_size)]], np.float32))[0]
