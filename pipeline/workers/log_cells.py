"""`env.log_keys`, from a final info to cells of the ring."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pipeline.envs.faults import Fault
from pipeline.transport.ring import LOG_CELL_BYTES


def log_cells(info: Mapping[Any, Any], keys: list[str], index: int) -> list[bytes]:
    """`index` is the environment's, within its group."""
    return [_cell(info.get(key), key, index) for key in keys]


def _cell(value: Any, key: str, index: int) -> bytes:
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.ravel()[0]
    if isinstance(value, bool | np.bool_):
        value = int(value)  # so that a column of successes can be averaged
    cell = b"" if value is None else str(value).encode()
    if len(cell) > LOG_CELL_BYTES:
        problem = f"info[{key!r}] is {len(cell)} bytes as text, and env.log_keys takes {LOG_CELL_BYTES} at most."
        raise Fault(index, f"{problem} Shorten it or leave it out.")
    return cell
