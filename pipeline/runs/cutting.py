"""Cutting a run's logs back to the checkpoint that it goes on from. What is cut is set aside."""

import codecs
import logging
import os
import re
from collections.abc import Callable, Iterable
from enum import Enum, auto
from pathlib import Path

from pipeline.config.schema import EPISODE_COLUMNS
from pipeline.files import aside_path, read_if_present, set_aside, write_atomically
from pipeline.runs.checkpoints import Checkpoint
from pipeline.runs.episodes import header_of
from pipeline.runs.folder import RunFolder
from pipeline.runs.log_rows import episode_numbers, metrics_numbers, split_episodes, split_lines

log = logging.getLogger(__name__)

_COLUMNS = [name.encode() for name in EPISODE_COLUMNS]


class _Row(Enum):
    """Where a row stands, relative to the checkpoint."""

    EARLIER = auto()
    LATER = auto()
    DAMAGED = auto()


def cut_logs(folder: RunFolder, checkpoint: Checkpoint) -> None:
    """Set aside what was logged after the checkpoint, which the run is about to log again."""
    progress = checkpoint.progress
    with folder.writing():
        header = header_of(checkpoint.config.env.log_keys, has_roles="roles" in progress)
        _cut_episodes(folder.episodes, progress["steps"], header)
        _cut_metrics(folder.metrics, progress["updates"], progress["seconds"])


def _cut_episodes(path: Path, steps: int, usual_header: str) -> None:
    def judge(row: bytes) -> _Row:
        numbers = episode_numbers(row)
        if numbers is None:
            return _Row.DAMAGED
        return _Row.LATER if numbers[0] > steps else _Row.EARLIER

    content = read_if_present(path)
    if not content:
        return
    rows = split_episodes(content)
    names = rows[0].removeprefix(codecs.BOM_UTF8).replace(b'"', b"").rstrip(b"\r\n")
    if names.split(b",")[: len(_COLUMNS)] == _COLUMNS:
        header = _with_line_end(rows.pop(0))
    elif set(_COLUMNS) <= set(re.split(rb"[,;\t]", names)):
        log.warning("%s has been saved with other columns. It is set aside, and a new one is begun.", path)
        set_aside(path)
        return
    else:
        header = usual_header.encode()
    _cut(path, content, header, rows, judge)


def _cut_metrics(path: Path, updates: int, seconds: float) -> None:
    def judge(line: bytes) -> _Row:
        numbers = metrics_numbers(line)
        if numbers is None:
            return _Row.DAMAGED
        return _Row.LATER if numbers.get("updates", 0) > updates or numbers["seconds"] > seconds else _Row.EARLIER

    content = read_if_present(path)
    if content:
        _cut(path, content, b"", split_lines(content), judge)


def _cut(path: Path, content: bytes, header: bytes, rows: Iterable[bytes], judge: Callable[[bytes], _Row]) -> None:
    """Replace a log's content by the header and the rows that stay."""
    kept = bytearray(header)
    cut = bytearray()
    damaged = 0
    is_later = False  # a damaged row goes with the sound one before it
    for row in rows:
        verdict = judge(row)
        if verdict is not _Row.DAMAGED:
            is_later = verdict is _Row.LATER
        is_half_written = verdict is _Row.DAMAGED and not row.endswith(b"\n")
        if is_later or is_half_written:
            cut += row
        else:
            kept += _with_line_end(row)
            if verdict is _Row.DAMAGED:
                damaged += 1
    if damaged:
        log.warning("%s has %d damaged row(s). They are kept, and `pipeline report` leaves them out.", path, damaged)
    if cut:
        aside = aside_path(path)
        write_atomically(aside, bytes(cut))
        log.info("The rows of %s from after the checkpoint are set aside in %s", path.name, aside)
    if not content.startswith(kept):
        write_atomically(path, bytes(kept))
    elif cut:
        os.truncate(path, len(kept))


def _with_line_end(row: bytes) -> bytes:
    return row if row.endswith(b"\n") else row + b"\n"
