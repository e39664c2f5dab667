"""Recording a graph on either kind of device, and doing without one when that fails."""

import logging
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from pipeline.accel import cuda
from pipeline.accel.exchanges import Graph as Graph
from pipeline.accel.exchanges import record_in_parts

log = logging.getLogger(__name__)

T = TypeVar("T")
GraphStatus = Literal["used", "unused", "paused", "failed"]

_RECORDINGS, _FAILURES = range(2)


class TooLarge(Exception):
    """The work is too large to gain from a graph. This is expected, and no fault."""


class Recorder(NamedTuple):
    """A way to record graphs."""

    # From some work and a limit on its tensors' bytes, to a graph and the result that each replay overwrites.
    capture: Callable[[Callable[[], Any], float], tuple[Graph, Any]]
    tolerance: float  # of a replay, as a share of each tensor's norm


def _capture_on_cpu(work: Callable[[], T], most_bytes: float) -> tuple[Graph, T]:
    from pipeline.accel import cpu_graph  # it imports parts of torch that a later release may move

    parts: list[cpu_graph.CpuGraph] = []

    def next_part() -> cpu_graph.CpuGraph:
        parts.append(cpu_graph.CpuGraph(parts[-1].bytes_left if parts else most_bytes))
        return parts[-1]

    return record_in_parts(work, next_part)


def _capture_on_cuda(work: Callable[[], T], most_bytes: float) -> tuple[Graph, T]:
    return cuda.capture(work)


RECORDERS = {
    "cpu": Recorder(_capture_on_cpu, tolerance=0.0),
    "cuda": Recorder(_capture_on_cuda, tolerance=0.02),  # bf16 and atomic sums differ between two launches
}


class Fallback:
    """Makes one process's attempts at graphs. After the first failure it warns, and makes no more."""

    def __init__(self, role: str, counts: np.ndarray | None = None) -> None:
        """`counts` takes the numbers of recordings and of failures. A gauge's are kept for a worker's successor."""
        self._role = role
        self._counts = np.zeros(2) if counts is None else counts
        self._has_paused = False
        self.is_paused = False  # the graphs are sound, but do not suit the model as it is now

    @property
    def has_failed(self) -> bool:
        return bool(self._counts[_FAILURES])

    @property
    def status(self) -> GraphStatus:
        """The word for summary.json."""
        if self.has_failed:
            return "failed"
        if self.is_paused:
            return "paused"
        return "used" if self._counts[_RECORDINGS] else "unused"

    def pause(self, reason: str) -> None:
        """Note that the ordinary code runs for now, and log that the first time."""
        self.is_paused = True
        if not self._has_paused:
            self._has_paused = True
            log.info("The %s has paused its graphs, which is slower: %s", self._role, reason)

    def attempt(self, record_and_check: Callable[[], T]) -> T | None:
        """Return the result of `record_and_check`, or None if the ordinary code must be used."""
        result = self.prepare(record_and_check)
        if result is not None:
            self._counts[_RECORDINGS] += 1
        return result

    def prepare(self, work: Callable[[], T]) -> T | None:
        """Return the result of some work that graphs need, or None if they cannot be had."""
        if self.has_failed:
            return None
        try:
            return work()
        except TooLarge:
            return None
        except Exception as error:  # graphs are optional, so no change in torch may end a run here
            self._counts[_FAILURES] += 1
            log.warning("The %s runs without graphs, which is slower: %s: %s", self._role, type(error).__name__, error)
            return None
