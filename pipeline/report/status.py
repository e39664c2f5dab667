"""Whether a run has ended, and how. Its lock would tell, but a run that was just starting would find it taken."""

import time
from datetime import datetime
from pathlib import Path

from pipeline.report.logs import Starts, Table
from pipeline.runs.folder import RunFolder
from pipeline.runs.summary import Result

_LONGEST_SILENCE = 120.0  # seconds; a run writes about once a second, but not in start-up or a blocking evaluation


def current_summary(folder: RunFolder, metrics: Table, starts: Starts) -> Result | None:
    """None if there is none, or if a later start has overtaken it."""
    if (summary := Result.read(folder)) is None:
        return None
    # Not by the files' times alone, which a copy of the folder shuffles.
    written = _modified(folder.summary)
    has_trained_on = metrics.last("steps") > summary.steps and _modified(folder.metrics) >= written
    is_starting = starts.last_is_open and _modified(folder.log) >= written
    return None if has_trained_on or is_starting else summary


def status_without_summary(folder: RunFolder) -> tuple[str, str]:
    """The status and its reason."""
    latest = max(map(_modified, (folder.config, folder.metrics, folder.episodes, folder.log)))
    if (silence := time.time() - latest) < _LONGEST_SILENCE:
        return "running", f"It last wrote {max(silence, 0):.0f} s before this report"
    when = datetime.fromtimestamp(latest)
    return "silent", f"No ending is recorded, and it last wrote at {when:%Y-%m-%d %H:%M}. It was killed, or is held up"


def _modified(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except FileNotFoundError:
        return 0.0
