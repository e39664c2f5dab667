"""The decisions of the agents of a group of games. Each agent has a column of the ring, with one row per decision.

A decision stays *open* until its outcome is known: at that agent's next decision, or at its end. Only then is it
written, so a column has no gaps, however long its agent waits.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pipeline.actor.episode_info import InfoNumbers, log_cells
from pipeline.actor.layout import OPEN, final_fields, stored_outputs
from pipeline.actor.seating import Seating
from pipeline.envs.game import Turn
from pipeline.transport.ring import Ring


class Decisions:
    """Keeps each column's open decision, and writes it into the current rollout once it is complete."""

    def __init__(self, ring: Ring, seating: Seating, log_keys: list[str], info_numbers: InfoNumbers) -> None:
        self._ring = ring
        self._seating = seating
        self._log_keys = log_keys
        self._info_numbers = info_numbers
        self._stored_outputs = stored_outputs(ring.layout)
        self._final_fields = final_fields(ring.layout)
        self.carry = {name: values[-1] for name, values in ring.carried.items()}  # [columns, ...] each
        self.open = {name: self.carry[OPEN + name] for name in ring.rows}
        for values in (*self.carry.values(), ring.state):  # a dead actor may have left something here
            values[:] = np.zeros((), values.dtype)
        self.filled = np.zeros(ring.width, np.int64)  # rows of this rollout

    def open_rollout(self, rollout: int) -> None:
        self._rollout = rollout
        self._index = rollout % self._ring.layout.rollouts
        self._rows = {name: rows[self._index] for name, rows in self._ring.rows.items()}
        self.request = {name: self._rows[name][-1] for name in self._ring.layout.inputs}  # the last row holds requests
        for rows in (*self._rows.values(), self._ring.initial_state[self._index]):
            rows[:] = np.zeros((), rows.dtype)  # those that stay unused must not hold an old NaN, or an old ending
        self._rows["mask"][:] = True
        self.filled[:] = 0

    def close_rollout(self) -> None:
        # The last row is left with the observation that follows each column's last written decision.
        is_open = self.open["valid"]
        for name, values in self.request.items():
            values[is_open] = self.open[name][is_open]
        for name, values in self.carry.items():
            self._ring.carried[name][self._index] = values

    def needs_final_value(self, column: int) -> bool:
        return bool(self.open["ended"][column] and not self.open["terminated"][column])

    def take_turn(self, turn: Turn, infos: Mapping[Any, Any], columns: Mapping[Any, int]) -> None:
        """Add a turn's rewards and endings to the open decisions. `columns` has each agent's column, by name."""
        carry = self.carry
        for name, reward in turn["rewards"].items():
            column = columns[name]
            carry["total"][column] += reward
            if carry["length"][column]:
                self.open["reward"][column] += turn["training_rewards"].get(name, reward)
        for name in turn["ended"]:
            if carry["length"][columns[name]]:  # an agent that never acted has no episode
                self._end_episode(name, columns, name in turn["truncated"], infos.get(name) or {})
        for name in turn["ended"]:
            carry["total"][columns[name]] = 0
            carry["length"][columns[name]] = 0

    def take_predictions(self, playing: np.ndarray, acting: np.ndarray, version: int) -> None:
        """Write the decisions whose outcome is now known, and open the new ones. Both masks are [columns] bool."""
        (complete,) = (playing & self.open["valid"] & (self.open["ended"] | acting)).nonzero()
        self._write(complete)
        self._open(acting.nonzero()[0], version)

    def _write(self, columns: np.ndarray) -> None:
        decision = self.open
        rows = self.filled[columns]
        values = self._ring.slots["value"][columns]
        decision["next_value"][columns] = np.where(decision["terminated"][columns], 0, values)
        for name, final in self._final_fields.items():
            decision[final][columns] = self.request[name][columns]
        for name, values in decision.items():
            self._rows[name][rows, columns] = values[columns]
        starting = columns[rows == 0]
        self._ring.initial_state[self._index, starting] = self.carry["state_before"][starting]
        self.filled[columns] += 1
        for name in ("valid", "reward", "terminated", "ended"):
            decision[name][columns] = 0

    def _open(self, columns: np.ndarray, version: int) -> None:
        ring = self._ring
        carry = self.carry
        decision = self.open
        for name, values in self.request.items():
            decision[name][columns] = values[columns]
        for name in self._stored_outputs:
            decision[name][columns] = ring.slots[name][columns]
        decision["valid"][columns] = True
        decision["first"][columns] = carry["length"][columns] == 0
        decision["version"][columns] = version
        decision["taken_in"][columns] = self._rollout
        decision["episode"][columns] = carry["game"][columns]
        carry["state_before"][columns] = ring.state[columns]
        ring.advance_state(columns)
        carry["length"][columns] += 1
        carry["decisions"][columns] += 1

    def _end_episode(self, name: Any, columns: Mapping[Any, int], truncated: bool, info: Mapping[Any, Any]) -> None:
        decision = self.open
        column = columns[name]
        decision["ended"][column] = True
        decision["terminated"][column] = not truncated
        decision["episode_return"][column] = self.carry["total"][column]
        decision["episode_length"][column] = self.carry["length"][column]
        agents = len(self._ring.agents)
        if column >= agents:  # a frozen player's episodes are not reported
            return
        self._info_numbers.add(info)
        game = column * len(self._ring.columns.envs) // agents
        decision["episode_log"][column] = log_cells(info, self._log_keys, game)
        for field, value in self._seating.describe_episode(name, info, columns, self.carry).items():
            decision[field][column] = value
