"""What all writers of rollouts share. A writer steps one group of environments, and is that group's end of a ring."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pipeline.actor.resume_point import ResumePoint
from pipeline.actor.start import Start
from pipeline.envs.calls import PastCall
from pipeline.envs.faults import Fault
from pipeline.envs.group import EnvSet
from pipeline.errors import EnvError
from pipeline.models.layout import DETAIL
from pipeline.trajectories.snapshot import AgentState
from pipeline.transport.ring import Ring, Section


class RolloutWriter(ABC):
    """A state machine that never blocks. `_resume` is what it does next, once the thing that it waits for has come."""

    def __init__(self, envs: EnvSet, ring: Ring, start: Start) -> None:
        self.envs = envs
        self._ring = ring
        self._start = start
        self._rollout = start.rollout
        self._version = 0  # of the weights that acted last
        self._resume: Callable[[], bool] = self._begin

    def step(self) -> bool:
        """Go on as far as the next wait, and return False if it is still waiting. The first call resets the group."""
        try:
            return self._resume()
        except Fault as fault:
            number = self.envs.numbers[fault.index]
            self._mark_faulty(number)
            episode, step = self._position(fault.index)
            raise EnvError(
                f"Environment {number} ({self.envs.name}), step {step} of episode {episode + 1}: {fault}"
            ) from None

    @abstractmethod
    def begin_new_episodes(self) -> None:
        """Reset every environment, for a `Start`."""

    @abstractmethod
    def restore(self, points: Sequence[ResumePoint], calls: list[PastCall]) -> int | None:
        """Play the episodes again up to the point of each section, for a `Start`. `calls` were made before it.

        Returns the place in the group of an environment that has come out differently, or None.
        """

    def store_checksums(self) -> None:
        """Put into the ring whatever a later `restore` needs to notice a difference, beyond the rows themselves."""

    @abstractmethod
    def agent_state(self, env: int, at_start: bool) -> AgentState | None:
        """Return the agent as it will meet its next observation. Episode callbacks ask inside a step or a reset."""

    @abstractmethod
    def prediction(self, env: int) -> Any:
        """Return the prediction behind the step under way, for an episode callback."""

    @abstractmethod
    def _open_rollout(self) -> None:
        """Begin the rollout that the learner has just made room for, and set `_resume`."""

    @abstractmethod
    def _store_rollout_end(self) -> None:
        """Write whatever belongs to the end of the current rollout."""

    @abstractmethod
    def _position(self, index: int) -> tuple[int, int]:
        """Return the episode and the step of the environment in that place of the group."""

    def _mark_faulty(self, env: int) -> None:
        """Point the cursor at the environment, so that the main process can record its episode."""
        self.envs.cursor[0] = env + 1.0

    def _begin(self) -> bool:
        self._start.begin(self)
        self._resume = self._on_free_rollout
        return True

    def _on_free_rollout(self) -> bool:
        if not self._ring.free.take():
            return False
        self._open_rollout()
        return True

    def _close_rollout(self) -> None:
        ring = self._ring
        self._start.end_rollout(self, self._rollout + 1)
        for section in ring.sections:
            section.final_state[self._rollout % ring.layout.rollouts] = section.state
        self._store_rollout_end()
        self._rollout += 1
        self._resume = self._on_free_rollout
        ring.filled.send()


def copy_slots(section: Section, column: int) -> dict[str, np.ndarray]:
    """Return a column's value, state and details."""
    slots = section.slots
    names = ["value", *(name for name in slots if name.startswith(DETAIL))]
    copies = {name.removeprefix(DETAIL): slots[name][column].copy() for name in names}
    return {"state": section.answered_state(column)} | copies
