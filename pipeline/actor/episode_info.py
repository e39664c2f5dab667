"""What an actor takes from the final info of an episode: numbers for the metrics, and text for episodes.csv."""

import math
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from pipeline.envs.faults import Fault
from pipeline.envs.game import TRAINING_REWARD

InfoTotals = dict[str, tuple[float, int]]  # a key -> its sum, and the number of episodes that had it

LOG_CELL_BYTES = 64
_INTERVAL_SECONDS = 0.2
_NUMBER = int | float | np.integer | np.floating | np.bool_


class InfoNumbers:
    """Sums the numbers in final infos, and hands the sums on a few times a second."""

    def __init__(self) -> None:
        self._totals: InfoTotals = {}
        self._next_time = 0.0

    def add(self, info: Mapping[Any, Any], prefix: str = "info/") -> None:
        for key, value in info.items():
            if key == TRAINING_REWARD:  # it is one step's, and so says nothing of the episode
                continue
            if isinstance(value, np.ndarray) and value.size == 1:
                value = value.item()
            if isinstance(value, Mapping):
                self.add(value, f"{prefix}{key}/")
            elif isinstance(value, _NUMBER) and math.isfinite(value):
                name = _as_utf_8(f"{prefix}{key}").decode()
                total, count = self._totals.get(name, (0.0, 0))
                self._totals[name] = total + float(value), count + 1

    def take(self) -> InfoTotals | None:
        """Return the sums and start again, or return None if there are none or it is too soon."""
        if not self._totals or time.monotonic() < self._next_time:
            return None
        totals = self._totals
        self._totals = {}
        self._next_time = time.monotonic() + _INTERVAL_SECONDS
        return totals


def log_cells(info: Mapping[Any, Any], keys: list[str], index: int) -> list[bytes]:
    """Return the values of `env.log_keys` as cells for the ring. `index` is the environment's place in its group."""
    return [_cell(info.get(key), key, index) for key in keys]


def _cell(value: Any, key: str, index: int) -> bytes:
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.ravel()[0]
    if isinstance(value, bool | np.bool_):
        value = int(value)  # so that a column of successes can be averaged
    cell = b"" if value is None else _as_utf_8(str(value))
    if len(cell) > LOG_CELL_BYTES:
        problem = f"info[{key!r}] is {len(cell)} bytes as text, and env.log_keys takes {LOG_CELL_BYTES} at most."
        raise Fault(index, f"{problem} Shorten it or leave it out.")
    return cell


def _as_utf_8(text: str) -> bytes:
    """Encode text, with escapes for the bytes that Python could not decode, as in a Latin-1 file name."""
    return text.encode(errors="backslashreplace")
