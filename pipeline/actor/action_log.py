"""The actions of each agent's current episode. The main process keeps them, so that they outlive the actor.

With the episode's seed they bring an environment back: to a crash, or to the start of a rollout.
"""

import copy
import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from pipeline.actor.layout import OPEN
from pipeline.actor.resume_point import ResumePoint, checksums
from pipeline.models.layout import observation_fields
from pipeline.transport.ring import Ring, Section

_NO_EPISODE = -1


class LiveEpisode(NamedTuple):
    """The episode that an environment is in."""

    number: int
    steps: int  # the one under way included
    actions: list[np.ndarray] | None  # per column of the environment, [decisions, action size]; None if some are lost


class _Page(NamedTuple):
    """The actions of some consecutive rows."""

    actions: np.ndarray  # [rows, agents, action size]
    episodes: np.ndarray  # [rows, agents]; _NO_EPISODE where no action was taken


class _RolloutEnd(NamedTuple):
    episodes: np.ndarray
    state: np.ndarray
    observations: list[np.ndarray]
    carry: dict[str, np.ndarray]


class ActionLog(ABC):
    """The log of one section. Past `most_bytes` the oldest actions go, though their episodes have not ended."""

    _action_fields: tuple[str, ...]  # the fields of a row that a page holds side by side

    def __init__(self, ring: Ring, section: Section, most_bytes: float = math.inf) -> None:
        self._latest_request = ring.latest_request
        self._section = section
        self._most_bytes = most_bytes
        self._observation_fields = observation_fields(section.rows)
        self.clear()

    def clear(self) -> None:
        self._pages: deque[tuple[int, _Page]] = deque()  # each with the rollout that it leads up to
        self._ends: dict[int, _RolloutEnd] = {}  # by the rollout that follows
        self._restored: dict[int, ResumePoint] = {}
        self._lost = np.full(self._section.width, _NO_EPISODE)  # per agent, the last episode that lacks actions

    def start_from(self, rollout: int, point: ResumePoint) -> None:
        """Begin the log of a resumed run with the episodes that were under way."""
        shape = max(1, *map(len, point.actions)), len(point.actions)
        page = _Page(np.zeros((*shape, point.actions[0].shape[1]), np.float32), np.full(shape, _NO_EPISODE))
        for index, actions in enumerate(point.actions):
            page.actions[: len(actions), index] = actions
            page.episodes[: len(actions), index] = point.episodes[index]
        self._pages.append((rollout, page))
        self._restored[rollout] = point

    def add(self, rollout: int) -> None:
        """Copy the actions of a finished rollout, which must still be in the ring."""
        section = self._section
        index = rollout % section.layout.rollouts
        page = self._read(index, section.layout.steps)
        self._pages.append((rollout + 1, page))
        self._ends[rollout + 1] = _RolloutEnd(
            episodes=self._episodes_at_end(index),
            state=section.final_state[index].copy(),
            observations=[section.rows[name][index, -1].copy() for name in self._observation_fields],
            carry=self._carry(index),
        )
        while len(self._pages) * (page.actions.nbytes + page.episodes.nbytes) > self._most_bytes:
            _, oldest = self._pages.popleft()
            self._lost = np.maximum(self._lost, oldest.episodes.max(axis=0))

    def forget_before(self, rollout: int) -> None:
        """Keep only what the resume points from this rollout on need."""
        if rollout in self._ends:
            self._ends = {number: end for number, end in self._ends.items() if number >= rollout}
            self._restored.clear()
            while self._pages and (self._pages[0][1].episodes < self._ends[rollout].episodes).all():
                self._pages.popleft()

    def resume_point(self, rollout: int) -> ResumePoint:
        """Return the agents as they were about to begin that rollout."""
        if rollout in self._restored:
            return copy.deepcopy(self._restored[rollout])
        if rollout in self._ends:
            episodes, state, observations, carry = self._ends[rollout]
            sums = checksums(observations)
        else:  # the run's start
            episodes = np.zeros(self._section.width, np.int64)
            sums = np.zeros(self._section.width, np.int64)
            state = np.zeros_like(self._section.state)
            carry = {name: np.zeros_like(values) for name, values in self._carry(0).items()}
        actions, owners = self._joined([page for up_to, page in self._pages if up_to <= rollout])
        own = [actions[owners[:, index] == episode, index] for index, episode in enumerate(episodes)]
        return ResumePoint(episodes.copy(), own, state.copy(), sums, copy.deepcopy(carry))

    def live_episode(self, env: int) -> LiveEpisode:
        """Return the episode of an environment in whose step or reset the actor ended."""
        columns = self._section.columns.of_env(env)
        episode, unfinished = self._unfinished(columns[0])
        actions, owners = self._joined([*(page for _, page in self._pages), *unfinished])
        action_size = self._section.slots["action"].shape[1]
        own = [actions[owners[:, column] == episode, column, :action_size] for column in columns]
        is_whole = episode > self._lost[columns].max()
        return LiveEpisode(episode, self._steps_taken(columns[0], own), own if is_whole else None)

    @abstractmethod
    def _episodes_at_end(self, index: int) -> np.ndarray:
        """Return each column's episode at the end of the rollout in that place of the ring."""

    @abstractmethod
    def _unfinished(self, column: int) -> tuple[int, list[_Page]]:
        """Return a column's current episode, and the actions that no finished rollout holds yet."""

    @abstractmethod
    def _steps_taken(self, column: int, actions: list[np.ndarray]) -> int:
        """Return the number of steps in the current episode of a column's environment."""

    def _read(self, index: int, rows: int) -> _Page:
        names = *self._action_fields, "valid", "episode"
        return self._page({name: self._section.rows[name][index, :rows] for name in names})

    def _page(self, fields: Mapping[str, np.ndarray]) -> _Page:
        parts = [np.atleast_3d(fields[name]) for name in self._action_fields]
        actions = np.concatenate(parts, axis=-1, dtype=np.float32)
        return _Page(actions, np.where(fields["valid"], fields["episode"], _NO_EPISODE))

    def _carry(self, index: int) -> dict[str, np.ndarray]:
        stored = {name: values[index] for name, values in self._section.carried.items()}
        return {name: each.reshape(len(each), -1).view(np.uint8).copy() for name, each in stored.items() if each.size}

    def _joined(self, pages: list[_Page]) -> _Page:
        pages = [self._read(0, 0), *pages]  # the empty page gives the shapes where there is no other
        actions = np.concatenate([page.actions for page in pages])
        return _Page(actions, np.concatenate([page.episodes for page in pages]))


class SingleActionLog(ActionLog):
    """The log of a ring that a `SingleWriter` writes."""

    _action_fields = ("action",)

    def _episodes_at_end(self, index: int) -> np.ndarray:
        episodes = self._section.rows["episode"][index, -1]
        # A final observation's row bears the next episode's number, though that one has not begun.
        return np.where(self._section.rows["valid"][index, -1], episodes, episodes - 1)

    def _unfinished(self, column: int) -> tuple[int, list[_Page]]:
        _, rollout, row = self._latest_request()
        if row == self._section.layout.steps:  # its prediction went on to serve the next rollout's first row
            rollout += 1
            row = 0
        index = rollout % self._section.layout.rollouts
        return int(self._section.rows["episode"][index, row, column]), [self._read(index, row + 1)]

    def _steps_taken(self, column: int, actions: list[np.ndarray]) -> int:
        return len(actions[0])


class GameActionLog(ActionLog):
    """The log of a ring that a `GameWriter` writes."""

    _action_fields = ("action", "taken_in")

    def _episodes_at_end(self, index: int) -> np.ndarray:
        return self._section.carried["game"][index].copy()

    def _unfinished(self, column: int) -> tuple[int, list[_Page]]:
        section = self._section
        _, rollout, _ = self._latest_request()
        written = self._read(rollout % section.layout.rollouts, section.layout.steps)
        open_decisions = self._page({name: section.carried[OPEN + name][-1:] for name in section.rows})
        return int(section.carried["game"][-1, column]), [written, open_decisions]

    def _steps_taken(self, column: int, actions: list[np.ndarray]) -> int:
        return int(self._section.carried["steps"][-1, column])


def action_logs_for(ring: Ring, most_bytes: float) -> list[ActionLog]:
    kind = GameActionLog if ring.carried else SingleActionLog
    return [kind(ring, section, most_bytes / len(ring.sections)) for section in ring.sections]
