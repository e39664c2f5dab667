"""Finding out whether a run has ended, and how.

The run's lock would tell, but a run that was starting at that moment would find it taken.
"""

import time
from datetime import datetime
from pathlib import Path

from pipeline.report.logs import Starts, Table
from pipeline.runs.folder import RunFolder
from pipeline.runs.summary import Result

_LONGEST_SILENCE = 120.0  # seconds; a run writes about once a second, but not in start-up or a blocking evaluation


def current_summary(folder: RunFolder, metrics: Table, starts: Starts) -> Result | None:
    """Return the run's summary, or None if there is none or it is from an earlier start."""
    summary = Result.read(folder)
    if summary is None:
        return None
    # The files' times alone are not enough, because copying the folder changes their order.
    written = _modified(folder.summary)
    has_trained_on = metrics.last("steps") > summary.steps and _modified(folder.metrics) >= written
    is_starting = starts.last_is_open and _modified(folder.log) >= written
    return None if has_trained_on or is_starting else summary


def status_without_summary(folder: RunFolder) -> tuple[str, str]:
    """Return the status of a run that has no current summary, and the reason for it."""
    latest = max(map(_modified, (folder.config, folder.metrics, folder.episodes, folder.log)))
    silence = time.time() - latest
    if silence < _LONGEST_SILENCE:
        return "running", f"It last wrote {max(silence, 0):.0f} s before this report"
    when = datetime.fromtimestamp(latest)
    return "silent", f"No ending is recorded, and it last wrote at {when:%Y-%m-%d %H:%M}. It was killed, or is held up"


def _modified(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except FileNotFoundError:
        return 0.0
