"""The actions of each agent's current episode, kept outside its actor.

With the episode's seed they bring an environment back: to a crash, or to the start of a rollout.
"""

import copy
import math
import zlib
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from pipeline.transport.ring import CARRY, NOBODY, OPEN, Ring


def checksums(observations: Sequence[np.ndarray]) -> np.ndarray:
    """[agents, ...] per leaf -> [agents]."""
    rows = zip(*observations, strict=True)
    return np.array([zlib.crc32(b"".join(leaf.tobytes() for leaf in row)) for row in rows], np.int64)


@dataclass(frozen=True)
class ResumePoint:
    """Agents as they are about to begin a rollout."""

    episodes: np.ndarray  # [agents], the number of the latest to have been reset
    actions: list[np.ndarray]  # per agent, [steps so far, action size]; in a game, with `taken_in` as one more column
    state: np.ndarray  # [agents, S]
    checksums: np.ndarray  # [agents], of the observations
    carry: dict[str, np.ndarray]  # a game's, as [agents, bytes] each

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(
            np.concatenate([part.episodes for part in parts]),
            [actions for part in parts for actions in part.actions],
            np.concatenate([part.state for part in parts]),
            np.concatenate([part.checksums for part in parts]),
            {name: np.concatenate([part.carry[name] for part in parts]) for name in parts[0].carry},
        )

    def of(self, agents: range) -> Self:
        own = slice(agents.start, agents.stop)
        carry = {name: values[own] for name, values in self.carry.items()}
        return type(self)(self.episodes[own], self.actions[own], self.state[own], self.checksums[own], carry)

    def give_up(self, index: int, episode: int) -> None:
        """Have one agent begin the episode after `episode` instead."""
        self.episodes[index], self.actions[index], self.state[index] = episode + 1, self.actions[index][:0], 0
        for values in self.carry.values():
            values[index] = 0


class LiveEpisode(NamedTuple):
    number: int
    steps: int  # the one under way included
    actions: list[np.ndarray] | None  # per column of the environment, [decisions, action size]; None if some are lost


class _Page(NamedTuple):
    actions: np.ndarray  # [rows, agents, action size]
    episodes: np.ndarray  # [rows, agents]; NOBODY where no action was taken


class _End(NamedTuple):
    episodes: np.ndarray
    state: np.ndarray
    observations: list[np.ndarray]
    carry: dict[str, np.ndarray]


class ActionLog:
    """One ring's. Past `most_bytes` the oldest actions go, though their episodes have not ended."""

    def __init__(self, ring: Ring, most_bytes: float = math.inf) -> None:
        self._ring, self._most_bytes = ring, most_bytes
        self.clear()

    def clear(self) -> None:
        self._pages: deque[tuple[int, _Page]] = deque()  # each with the rollout that it leads up to
        self._ends: dict[int, _End] = {}
        self._restored: dict[int, ResumePoint] = {}
        self._lost = np.full(self._ring.width, NOBODY)  # per agent, the last episode that lacks actions

    def start_from(self, rollout: int, boundary: ResumePoint) -> None:
        rows = max(1, *map(len, boundary.actions))
        shape = rows, len(boundary.actions)
        page = _Page(np.zeros((*shape, boundary.actions[0].shape[1]), np.float32), np.full(shape, NOBODY))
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
        if shape.seats:
            episodes = arrays[CARRY + "game"][index].copy()
        else:  # a final observation's row bears the next episode's number, though that one has not begun
            episodes = arrays["episode"][index, -1] - ~arrays["valid"][index, -1]
        observations = [arrays[name][index, -1].copy() for name in shape.observation_names]
        self._ends[rollout + 1] = _End(episodes, arrays["final_state"][index].copy(), observations, self._carry(index))
        while len(self._pages) * (page.actions.nbytes + page.episodes.nbytes) > self._most_bytes:
            self._lost = np.maximum(self._lost, self._pages.popleft()[1].episodes.max(axis=0))

    def forget_before(self, rollout: int) -> None:
        """Keep only what the boundaries from this rollout's on need."""
        if rollout in self._ends:
            self._ends = {number: end for number, end in self._ends.items() if number >= rollout}
            self._restored.clear()
            while self._pages and (self._pages[0][1].episodes < self._ends[rollout].episodes).all():
                self._pages.popleft()

    def boundary(self, rollout: int) -> ResumePoint:
        pages = [page for up_to, page in self._pages if up_to <= rollout]
        if rollout in self._ends:
            episodes, state, observations, carry = self._ends[rollout]
            sums = checksums(observations)
        elif restored := self._restored.get(rollout):
            episodes, state, sums, carry = restored.episodes, restored.state, restored.checksums, restored.carry
        else:  # the run's start
            episodes, sums = np.zeros((2, self._ring.width), np.int64)
            state = np.zeros_like(self._ring.arrays["state"])
            carry = {name: np.zeros_like(values) for name, values in self._carry(0).items()}
        actions, owners = self._joined(pages)
        own = [actions[owners[:, index] == episode, index] for index, episode in enumerate(episodes)]
        return ResumePoint(episodes.copy(), own, state.copy(), sums, copy.deepcopy(carry))

    def live_episode(self, env: int) -> LiveEpisode:
        """Of an actor that ended inside a step or a reset of this environment."""
        arrays, shape, columns = self._ring.arrays, self._ring.shape, self._ring.columns_of(env)
        _, rollout, row = self._ring.open_request()
        index = rollout % shape.rollouts
        if shape.seats:
            episode, steps = (int(arrays[CARRY + name][-1, columns[0]]) for name in ("game", "steps"))
            unfinished = [self._read(index, shape.steps), self._page(lambda name: arrays[CARRY + OPEN + name][-1:])]
        else:
            if row == shape.steps:  # its prediction went on to serve the next rollout's first row
                index, row = (rollout + 1) % shape.rollouts, 0
            episode, unfinished = int(arrays["episode"][index, row, columns[0]]), [self._read(index, row + 1)]
        actions, owners = self._joined([*(page for _, page in self._pages), *unfinished])
        own = [actions[owners[:, column] == episode, column, : shape.action_size] for column in columns]
        is_whole = episode > self._lost[columns].max()
        return LiveEpisode(episode, steps if shape.seats else len(own[0]), own if is_whole else None)

    def _read(self, index: int, rows: int) -> _Page:
        return self._page(lambda name: self._ring.arrays[name][index, :rows])

    def _page(self, field: Callable[[str], np.ndarray]) -> _Page:
        more = [field("taken_in")[..., None]] if self._ring.shape.seats else []
        actions = np.concatenate([field("action"), *more], axis=-1, dtype=np.float32)
        return _Page(actions, np.where(field("valid"), field("episode"), NOBODY))

    def _carry(self, index: int) -> dict[str, np.ndarray]:
        stored = {name: self._ring.arrays[CARRY + name][index] for name in self._ring.shape.carry_fields()}
        return {name: each.reshape(len(each), -1).view(np.uint8).copy() for name, each in stored.items() if each.size}

    def _joined(self, pages: list[_Page]) -> _Page:
        return _Page(*map(np.concatenate, zip(self._read(0, 0), *pages, strict=True)))
