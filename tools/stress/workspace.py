"""The temporary folder, signal handling and exit status that the stress tools share."""

import shutil
import signal
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from stress.launch import Failure


def run_in_workspace(work: Callable[[Path], None]) -> int:
    """Run `work` in a temporary folder, and return the exit status. The folder is kept after a failure."""
    # The runs do not get the terminal's signals, so we must unwind to end them.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _frame: sys.exit(128 + received))
    folder = Path(tempfile.mkdtemp(prefix="pipeline-stress-"))
    print(f"Working in {folder}", file=sys.stderr)
    try:
        work(folder)
    except Failure as failure:
        print(f"Failed: {failure}\nThe files are kept in {folder}.")
        return 1
    shutil.rmtree(folder)
    print("Passed.")
    return 0
