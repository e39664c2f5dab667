"""The agents of a group of games, each with a column of the ring that gains one row per decision of its own.

A decision stays *open* until its outcome is known: at that agent's next decision, or at its end. Only then is it
written, so a column has no gaps, however long its agent waits.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pipeline.actor.episode_info import InfoNumbers, log_cells
from pipeline.envs.game import TRAINING_REWARD, Turn
from pipeline.transport.ring import CARRY, OPEN, Ring


class Seats:
    def __init__(self, ring: Ring, log_keys: list[str], info_numbers: InfoNumbers) -> None:
        self._ring, self._arrays, self._log_keys, self._info_numbers = ring, ring.arrays, log_keys, info_numbers
        self._row_fields, self._request_fields = list(ring.shape.row_fields()), list(ring.shape.request_fields())
        self.carry = {name: ring.arrays[CARRY + name][-1] for name in ring.shape.carry_fields()}  # [columns, ...] each
        self.open = {name: self.carry[OPEN + name] for name in self._row_fields}
        for values in (*self.carry.values(), self._arrays["state"]):  # a dead actor's
            values[:] = np.zeros((), values.dtype)
        self.filled = np.zeros(ring.width, np.int64)  # rows of this rollout

    def open_rollout(self, rollout: int) -> None:
        self._rollout, self._index = rollout, rollout % self._ring.shape.rollouts
        self._rows = {name: self._arrays[name][self._index] for name in self._row_fields}
        self.request = {name: self._rows[name][-1] for name in self._request_fields}  # the last row is only for that
        for rows in (*self._rows.values(), self._arrays["initial_state"][self._index]):
            rows[:] = np.zeros((), rows.dtype)  # those that stay unused must not hold an old NaN, or an old ending
        self._rows["mask"][:] = True
        self.filled[:] = 0

    def close_rollout(self) -> None:
        self._arrays["final_state"][self._index] = self._arrays["state"]
        for name, values in self.carry.items():
            self._arrays[CARRY + name][self._index] = values

    def needs_final_value(self, column: int) -> bool:
        return bool(self.open["ended"][column] and not self.open["terminated"][column])

    def take_turn(self, turn: Turn, infos: Mapping[Any, Any], columns: Mapping[Any, int]) -> None:
        carry, decision = self.carry, self.open
        for name, reward in turn["rewards"].items():
            column = columns[name]
            carry["total"][column] += reward
            if carry["length"][column]:
                decision["reward"][column] += turn["training_rewards"].get(name, reward)
        for name in turn["ended"]:
            if carry["length"][columns[name]]:  # one that never acted has no episode
                self._end(name, columns, name in turn["truncated"], infos.get(name) or {})
        for name in turn["ended"]:
            carry["total"][columns[name]] = carry["length"][columns[name]] = 0

    def take_predictions(self, playing: np.ndarray, acting: np.ndarray, version: int) -> None:
        """Both are [columns] bool. Writes the decisions whose outcome is now known, and opens the new ones."""
        arrays, carry, decision = self._arrays, self.carry, self.open
        (done,) = (playing & decision["valid"] & (decision["ended"] | acting)).nonzero()
        rows = self.filled[done]
        decision["next_value"][done] = np.where(decision["terminated"][done], 0, arrays["slot_value"][done])
        for name, values in decision.items():
            self._rows[name][rows, done] = values[done]
        arrays["initial_state"][self._index, done[rows == 0]] = carry["state_before"][done[rows == 0]]
        self.filled[done] += 1
        for name in ("valid", "reward", "terminated", "ended"):
            decision[name][done] = 0

        (new,) = acting.nonzero()
        for name, values in self.request.items():
            decision[name][new] = values[new]
        for name in ("action", "log_prob", "value"):
            decision[name][new] = arrays[f"slot_{name}"][new]
        decision["valid"][new], decision["first"][new] = True, carry["length"][new] == 0
        decision["version"][new], decision["taken_in"][new] = version, self._rollout
        decision["episode"][new] = carry["game"][new]
        carry["state_before"][new], arrays["state"][new] = arrays["state"][new], arrays["slot_state"][new]
        carry["length"][new] += 1
        carry["decisions"][new] += 1

    def _end(self, name: Any, columns: Mapping[Any, int], truncated: bool, info: Mapping[Any, Any]) -> None:
        carry, decision, column = self.carry, self.open, columns[name]
        decision["ended"][column], decision["terminated"][column] = True, not truncated
        decision["episode_return"][column] = carry["total"][column]
        decision["episode_length"][column] = carry["length"][column]
        if column >= len(self._ring.agents):  # an opponent
            return
        self._info_numbers.add({key: value for key, value in info.items() if key != TRAINING_REWARD})
        decision["episode_log"][column] = log_cells(info, self._log_keys, column // self._ring.shape.trained_seats)
        if self._ring.shape.opponents:
            (other,) = set(columns.values()) - {column}
            decision["opponent"][column] = carry["player"][other]
            decision["outcome"][column] = _outcome(name, info, carry["total"][column] - carry["total"][other])


def _outcome(name: Any, info: Mapping[Any, Any], lead: float) -> int:
    """OpenRL's games name their winners and losers. In a draw, both have won."""
    if "winners" not in info or "losers" not in info:
        return int(np.sign(lead))
    return -1 if name in info["losers"] else int(len(info["losers"]) > 0)
