"""The decisions of the agents of a group of games. Each agent has a column of the ring, with one row per decision.

A decision stays *open* until its outcome is known: at that agent's next decision, or at its end. Only then is it
written, so an agent that waits leaves no empty rows.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pipeline.actor.episode_info import InfoNumbers, log_cells
from pipeline.actor.layout import OPEN, final_fields, stored_outputs
from pipeline.transport.ring import Section


class Decisions:
    """Keeps each column's open decision, and writes it into the current rollout once it is complete."""

    def __init__(self, section: Section, log_keys: list[str], info_numbers: InfoNumbers, info_prefix: str) -> None:
        self._section = section
        self._info_prefix = info_prefix
        self._log_keys = log_keys
        self._info_numbers = info_numbers
        self._stored_outputs = stored_outputs(section.layout)
        self._final_fields = final_fields(section.layout)
        self.carry = {name: values[-1] for name, values in section.carried.items()}  # [columns, ...] each
        self.open = {name: self.carry[OPEN + name] for name in section.rows}
        for values in (*self.carry.values(), section.state):  # a dead actor may have left something here
            values[:] = np.zeros((), values.dtype)
        self.filled = np.zeros(section.width, np.int64)  # rows of this rollout
        # Every reward goes through these, and a memoryview is several times faster than an array for one element.
        self._totals: Any = self.carry["total"].data
        self._lengths: Any = self.carry["length"].data
        self._rewards: Any = self.open["reward"].data

    def open_rollout(self, rollout: int) -> None:
        self._rollout = rollout
        self._index = rollout % self._section.layout.rollouts
        self._rows = {name: rows[self._index] for name, rows in self._section.rows.items()}
        # The last row holds requests.
        self.request = {name: self._rows[name][-1] for name in self._section.layout.inputs if name in self._rows}
        for rows in (*self._rows.values(), self._section.initial_state[self._index]):
            rows[:] = np.zeros((), rows.dtype)  # those that stay unused must not hold an old NaN, or an old ending
        self._rows["mask"][:] = True
        self.filled[:] = 0

    def close_rollout(self) -> None:
        # The last row is left with the observation that follows each column's last written decision.
        is_open = self.open["valid"]
        for name, values in self.request.items():
            values[is_open] = self.open[name][is_open]
        for name, values in self.carry.items():
            self._section.carried[name][self._index] = values

    def needs_final_value(self, column: int) -> bool:
        return bool(self.open["ended"][column] and not self.open["terminated"][column])

    def add_reward(self, column: int, reward: float, learnt_from: float) -> None:
        self._totals[column] += reward
        if self._lengths[column]:
            self._rewards[column] += learnt_from

    def end_episode(
        self, column: int, game: int, truncated: bool, info: Mapping[Any, Any], fields: Mapping[str, Any]
    ) -> None:
        """End the episode of a column's agent. `fields` are further ones of its last row."""
        decision = self.open
        if self._lengths[column]:  # an agent that never acted has no episode
            decision["ended"][column] = True
            decision["terminated"][column] = not truncated
            decision["episode_return"][column] = self._totals[column]
            decision["episode_length"][column] = self._lengths[column]
            if column < len(self._section.agents):  # a frozen player's episodes are not reported
                self._info_numbers.add(info, self._info_prefix)
                decision["episode_log"][column] = log_cells(info, self._log_keys, game)
                for name, value in fields.items():
                    decision[name][column] = value
        self._totals[column] = 0.0
        self._lengths[column] = 0

    def take_predictions(self, playing: np.ndarray, acting: np.ndarray, version: int) -> None:
        """Write the decisions whose outcome is now known, and open the new ones. Both masks are [columns] bool."""
        (complete,) = (playing & self.open["valid"] & (self.open["ended"] | acting)).nonzero()
        self._write(complete)
        self._open(acting.nonzero()[0], version)

    def _write(self, columns: np.ndarray) -> None:
        decision = self.open
        rows = self.filled[columns]
        values = self._section.slots["value"][columns]
        decision["next_value"][columns] = np.where(decision["terminated"][columns], 0, values)
        for name, final in self._final_fields.items():
            decision[final][columns] = self.request[name][columns]
        for name, values in decision.items():
            self._rows[name][rows, columns] = values[columns]
        starting = columns[rows == 0]
        self._section.initial_state[self._index, starting] = self.carry["state_before"][starting]
        self.filled[columns] += 1
        if self._section.layout.gaps:
            self.filled[columns] += decision["ended"][columns]
        for name in ("valid", "reward", "terminated", "ended"):
            decision[name][columns] = 0

    def _open(self, columns: np.ndarray, version: int) -> None:
        section = self._section
        carry = self.carry
        decision = self.open
        for name, values in self.request.items():
            decision[name][columns] = values[columns]
        for name in self._stored_outputs:
            decision[name][columns] = section.slots[name][columns]
        decision["valid"][columns] = True
        decision["first"][columns] = carry["length"][columns] == 0
        decision["version"][columns] = version
        decision["taken_in"][columns] = self._rollout
        decision["episode"][columns] = carry["game"][columns]
        carry["state_before"][columns] = section.state[columns]
        section.advance_state(columns)
        carry["length"][columns] += 1
        carry["decisions"][columns] += 1
