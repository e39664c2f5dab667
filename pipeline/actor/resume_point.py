"""What it takes to bring agents back to the start of a rollout, in the middle of their episodes."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np


def checksums(observations: Sequence[np.ndarray]) -> np.ndarray:
    """Return a checksum of each agent's observation: [agents, ...] per leaf -> [agents]."""
    rows = zip(*observations, strict=True)
    return np.array([zlib.crc32(b"".join(leaf.tobytes() for leaf in row)) for row in rows], np.int64)


@dataclass(frozen=True)
class ResumePoint:
    """Agents as they are about to begin a rollout."""

    episodes: np.ndarray  # [agents], the number of the latest episode to have been reset
    actions: list[np.ndarray]  # per agent, [steps so far, action size]; in a game, with `taken_in` as one more column
    state: np.ndarray  # [agents, S]
    checksums: np.ndarray  # [agents], of the observations
    carry: dict[str, np.ndarray]  # a game's carried fields, as [agents, bytes] each

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(
            episodes=np.concatenate([part.episodes for part in parts]),
            actions=[actions for part in parts for actions in part.actions],
            state=np.concatenate([part.state for part in parts]),
            checksums=np.concatenate([part.checksums for part in parts]),
            carry={name: np.concatenate([part.carry[name] for part in parts]) for name in parts[0].carry},
        )

    def take(self, indices: np.ndarray) -> Self:
        """Return the agents with these indices, in that order."""
        carry = {name: values[indices] for name, values in self.carry.items()}
        actions = [self.actions[index] for index in indices]
        return type(self)(self.episodes[indices], actions, self.state[indices], self.checksums[indices], carry)

    def skip_episode(self, index: int, episode: int) -> None:
        """Have one agent begin the episode after `episode` instead."""
        self.episodes[index] = episode + 1
        self.actions[index] = self.actions[index][:0]
        self.state[index] = 0
        for values in self.carry.values():
            values[index] = 0
