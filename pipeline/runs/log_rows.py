"""Telling apart the rows of episodes.csv and metrics.jsonl, so that a damaged row costs no other."""

import io
import json
import math
import re
from typing import Any

from pipeline.actor.episode_info import LOG_CELL_BYTES
from pipeline.config.schema import EPISODE_COLUMNS

LONGEST_CELL = LOG_CELL_BYTES + 1  # with the apostrophe before a formula

# A quoted cell may hold line ends. Since it is short, a stray quote cannot take in the rows after it.
_OPEN_CELL = rb'(?<=,)"(?:[^"]|""){0,%d}' % LONGEST_CELL
_ROW = re.compile(rb'(?=.)(?:[^"\n]+|%b"(?=[,\r\n]|\Z)|")*\n?' % _OPEN_CELL, re.DOTALL)
_ENDS_IN_A_CELL = re.compile(rb'(?:[^,"\n]*,){%d}[^\n]*?%b' % (len(EPISODE_COLUMNS), _OPEN_CELL))


def split_lines(content: bytes) -> list[bytes]:
    """Return the lines with their line feeds. A carriage return ends none."""
    return io.BytesIO(content).readlines()


def split_episodes(content: bytes) -> list[bytes]:
    """Return the rows of episodes.csv with their line ends, the header among them."""
    lines = split_lines(content)
    if b'"' in content and any(map(has_open_quote, lines)):
        return _ROW.findall(content)
    return lines


def has_open_quote(row: bytes) -> bool:
    return row.count(b'"') % 2 == 1


def ends_in_a_cell(text: bytes) -> bool:
    """Return whether the text is the start of a row of episodes.csv, as far as somewhere in a quoted cell."""
    return has_open_quote(text) and _ENDS_IN_A_CELL.fullmatch(text) is not None


def episode_numbers(row: bytes) -> list[float] | None:
    """Return a row's numbers, in the order of `EPISODE_COLUMNS`, or None if it is damaged."""
    width = len(EPISODE_COLUMNS)
    cells = row.replace(b'"', b"").split(b",", width)[:width]
    if len(cells) < width or has_open_quote(row):
        return None
    try:
        return list(map(float, cells))
    except ValueError:
        return None


def metrics_numbers(line: bytes) -> dict[str, float] | None:
    """Return the numbers in a line of metrics.jsonl, or None if it is damaged."""
    try:
        row: dict[str, Any] = json.loads(line)
        numbers = {name: float(value) for name, value in row.items() if isinstance(value, int | float)}
    except (ValueError, AttributeError, OverflowError, RecursionError):
        return None
    is_dated = all(math.isfinite(numbers.get(name, math.nan)) for name in ("steps", "seconds"))
    return numbers if is_dated else None
