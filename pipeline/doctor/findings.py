"""What a check gives."""

import traceback
from enum import StrEnum
from typing import NamedTuple

from pipeline.errors import PipelineError


class Level(StrEnum):
    OK = "ok"
    WARNING = "warning"
    PROBLEM = "problem"  # training would fail
    SKIPPED = "skipped"


class Finding(NamedTuple):
    level: Level
    subject: str
    text: str  # of a warning or a problem, with its cure


def from_error(subject: str, error: Exception, level: Level = Level.PROBLEM) -> Finding:
    """Turn an error into a finding. One of ours names its own cure, and any other keeps its traceback."""
    if isinstance(error, PipelineError):
        return Finding(level, subject, str(error))
    return Finding(level, subject, f"{''.join(traceback.format_exception(error))}Fix the code that raised this.")


def size_text(size: int) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.1f} MiB"
