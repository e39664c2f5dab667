"""Reading files that another process is still writing."""

from pathlib import Path

# The files that benchmark.drivers.events writes in the job's folder. Each line starts with `time.monotonic()`,
# which on Linux is one clock for all processes.
FIRST_STEP = "first_step.log"
UPDATES = "updates.log"
EPISODES = "episodes.log"  # the episode's return follows the time


def whole_lines(path: Path) -> list[str]:
    """Return the file's lines so far, without a last one that is half written."""
    try:
        return path.read_text(errors="replace").split("\n")[:-1]
    except FileNotFoundError:
        return []
