"""Reading the faults of a run's workers, and shortening tracebacks for the page."""

from pathlib import Path
from typing import NamedTuple

from pipeline.trajectories.crash import CAUSE

_LONGEST_TEXT = 4000


class Fault(NamedTuple):
    """One folder in a run's crashes/."""

    name: str  # such as 0003_actor1_rank2
    cause: str


def read_faults(crashes: Path) -> list[Fault]:
    causes = sorted(crashes.glob(f"*/{CAUSE}"))
    return [Fault(path.parent.name, abridged(path.read_text("utf-8", "replace"))) for path in causes]


def abridged(text: str) -> str:
    """Return a long text without its middle. The end is kept, because a traceback names the error there."""
    if len(text) <= _LONGEST_TEXT:
        return text.strip()
    half = _LONGEST_TEXT // 2
    return f"{text[:half]}\n…\n{text[-half:]}".strip()
