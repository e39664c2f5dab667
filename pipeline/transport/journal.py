"""The actions of each agent's current episode, kept outside its actor.

With the episode's seed they bring an environment back: to a crash, or to the start of a rollout.
"""

import math
import zlib
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from pipeline.transport.ring import Ring

_NOBODY = -1


def checksums(observations: Sequence[np.ndarray]) -> np.ndarray:
    """[agents, ...] per leaf -> [agents]."""
    rows = zip(*observations, strict=True)
    return np.array([zlib.crc32(b"".join(leaf.tobytes() for leaf in row)) for row in rows], np.int64)


@dataclass(frozen=True)
class Boundary:
    """Agents as they are about to begin a rollout."""

    episodes: np.ndarray  # [agents], the number of the latest to have been reset
    actions: list[np.ndarray]  # per agent, [steps so far, action size]
    state: np.ndarray  # [agents, S]
    checksums: np.ndarray  # [agents], of the observations

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(
            np.concatenate([part.episodes for part in parts]),
            [actions for part in parts for actions in part.actions],
            np.concatenate([part.state for part in parts]),
            np.concatenate([part.checksums for part in parts]),
        )

    def of(self, agents: range) -> Self:
        own = slice(agents.start, agents.stop)
        return type(self)(self.episodes[own], self.actions[own], self.state[own], self.checksums[own])

    def give_up(self, index: int, episode: int) -> None:
        """Have one agent begin the episode after `episode` instead."""
        self.episodes[index], self.actions[index], self.state[index] = episode + 1, self.actions[index][:0], 0


class _Page(NamedTuple):
    actions: np.ndarray  # [rows, agents, action size]
    episodes: np.ndarray  # [rows, agents]; _NOBODY where no action was taken


class _End(NamedTuple):
    episodes: np.ndarray
    state: np.ndarray
    observations: list[np.ndarray]


class Journal:
    """One ring's. Past `most_bytes` the oldest actions go, though their episodes have not ended."""

    def __init__(self, ring: Ring, most_bytes: float = math.inf) -> None:
        self._ring, self._most_bytes = ring, most_bytes
        self.clear()

    def clear(self) -> None:
        self._pages: deque[tuple[int, _Page]] = deque()  # each with the rollout that it leads up to
        self._ends: dict[int, _End] = {}
        self._restored: dict[int, Boundary] = {}
        self._lost = np.full(len(self._ring.agents), _NOBODY)  # per agent, the last episode that lacks actions

    def start_from(self, rollout: int, boundary: Boundary) -> None:
        rows = max(1, *map(len, boundary.actions))
        shape = rows, len(boundary.actions)
        page = _Page(np.zeros((*shape, self._ring.shape.action_size), np.float32), np.full(shape, _NOBODY))
        for index, actions in enumerate(boundary.actions):
            page.actions[: len(actions), index] = actions
            page.episodes[: len(actions), index] = boundary.episodes[index]
        self._pages.append((rollout, page))
        self._restored[rollout] = boundary

    def add(self, rollout: int) -> None:
        """While the finished rollout is still in the ring."""
        arrays, shape = self._ring.arrays, self._ring.shape
        index = rollout % shape.rollouts
        page = self._read(index, shape.steps)
        self._pages.append((rollout + 1, page))
        self._ends[rollout + 1] = _End(
            # A final observation's row bears the next episode's number, though that one has not begun.
            arrays["episode"][index, -1] - ~arrays["valid"][index, -1],
            arrays["final_state"][index].copy(),
            [arrays[name][index, -1].copy() for name in shape.observation_names],
        )
        while len(self._pages) * (page.actions.nbytes + page.episodes.nbytes) > self._most_bytes:
            self._lost = np.maximum(self._lost, self._pages.popleft()[1].episodes.max(axis=0))

    def forget_before(self, rollout: int) -> None:
        """Keep only what the boundaries from this rollout's on need."""
        if rollout in self._ends:
            self._ends = {number: end for number, end in self._ends.items() if number >= rollout}
            self._restored.clear()
            while self._pages and (self._pages[0][1].episodes < self._ends[rollout].episodes).all():
                self._pages.popleft()

    def boundary(self, rollout: int) -> Boundary:
        pages = [page for up_to, page in self._pages if up_to <= rollout]
        agents, shape = len(self._ring.agents), self._ring.shape
        if rollout in self._ends:
            episodes, state, observations = self._ends[rollout]
            sums = checksums(observations)
        elif restored := self._restored.get(rollout):
            episodes, state, sums = restored.episodes, restored.state, restored.checksums
        else:  # the run's start
            episodes, sums = np.zeros((2, agents), np.int64)
            state = np.zeros((agents, shape.state_size), np.float32)
        actions, owners = self._joined(pages)
        own = [actions[owners[:, index] == episode, index] for index, episode in enumerate(episodes)]
        return Boundary(episodes.copy(), own, state.copy(), sums)

    def live_episode(self, agent: int) -> tuple[int, np.ndarray | None]:
        """Of an actor that ended inside this agent's step: the episode's number, and its actions if all are kept."""
        index, (_, rollout, row) = agent - self._ring.agents.start, self._ring.open_request()
        place = rollout % self._ring.shape.rollouts
        if row == self._ring.shape.steps:  # its prediction went on to serve the next rollout's first row
            place, row = (rollout + 1) % self._ring.shape.rollouts, 0
        episode = int(self._ring.arrays["episode"][place, row, index])
        actions, owners = self._joined([*(page for _, page in self._pages), self._read(place, row + 1)])
        return episode, actions[owners[:, index] == episode, index] if episode > self._lost[index] else None

    def _read(self, index: int, rows: int) -> _Page:
        action, valid, episode = (self._ring.arrays[name][index, :rows] for name in ("action", "valid", "episode"))
        return _Page(action.copy(), np.where(valid, episode, _NOBODY))

    def _joined(self, pages: list[_Page]) -> _Page:
        return _Page(*map(np.concatenate, zip(self._read(0, 0), *pages, strict=True)))
