"""One worker as the main process sees it: what it has said, and whether it is dead or hung."""

import logging
import math
import pickle
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any

import numpy as np

from pipeline.errors import PipelineError, WorkerError
from pipeline.processes.process import WorkerProcess
from pipeline.processes.protocol import GRACE_SECONDS, Job, Report, WorkerFailure
from pipeline.transport.gauges import BEATS

_START_FACTOR = 10  # imports and builds take far longer than steps
_LEAST_START_SECONDS = 60.0
_STACK_DUMP_SECONDS = 1.0  # for a hung worker to dump its stack, and to begin closing its environments


def start_timeout(timeout_seconds: float) -> float:
    """Return how long a worker may be silent while it starts, given how long it may be in a step."""
    return max(_LEAST_START_SECONDS, _START_FACTOR * timeout_seconds)


class ProgressClock:
    """Measures for how long some counters have stood still."""

    def __init__(self) -> None:
        self._counters: object = None
        self.still_seconds = 0.0

    def observe(self, counters: object, elapsed: float) -> float:
        """Take the counters' values, `elapsed` seconds after the last ones, and return `still_seconds`."""
        self.still_seconds = self.still_seconds + elapsed if counters == self._counters else 0.0
        self._counters = counters
        return self.still_seconds


class WorkerHandle:
    """The state of one worker process. With no timeout, it never finds the worker hung by itself."""

    def __init__(self, role: str, number: int, process: WorkerProcess, timeout_seconds: float | None) -> None:
        self.role = role
        self.number = number
        self.process = process
        self.job: Job | None = None
        self.gauge: np.ndarray | None = None
        self.unanswered: deque[tuple[Any, Future]] = deque()
        self.ready = False
        self.probing = False
        self.retiring = False
        self.disconnected = False
        self.reported_dead = False
        self._timeout = timeout_seconds or math.inf
        self._clock = ProgressClock()
        self._hung_seconds = 0.0
        self._problem: PipelineError | str | None = None  # what it reported, or that it hung
        self._deadline = math.inf  # by which a worker with a problem must have ended

    def ask(self, request: Any, answer: Future) -> Future:
        """Send a request, whose result will be put into `answer`."""
        self.unanswered.append((request, answer))
        try:
            self.process.send(request)
        except PipelineError:
            self.unanswered.pop()
            raise
        return answer

    def retire(self) -> None:
        self.retiring = True
        self.ready = False
        self._deadline = time.monotonic() + GRACE_SECONDS
        self._problem = "was retired."
        self.process.ask_to_stop()

    def declare_hung(self, problem: str, seconds: float) -> None:
        """Have the worker dump its stack and stop. It is killed if it does not, and then reported with `problem`."""
        if self._problem is not None:
            return
        self._hung_seconds = seconds
        self._deadline = time.monotonic() + _STACK_DUMP_SECONDS
        self._problem = problem
        self.process.dump_stack()
        self.process.ask_to_stop()

    def reports(self) -> Iterator[tuple[Report, Any]]:
        """Yield each report that has come, after taking note of it here."""
        while not self.disconnected:
            try:
                if not self.process.connection.poll():
                    return
                report, content = pickle.loads(self.process.connection.recv_bytes())
            except BlockingIOError:
                self._problem = self._problem or "hung in the middle of a message."
                self._deadline = 0.0
                self.disconnected = True
                return
            except (EOFError, OSError):
                self.disconnected = True
                return
            self._note(report, content)
            yield report, content

    def examine(self, ending: str | None, elapsed: float) -> WorkerFailure | None:
        """Return the failure of a worker that has ended, and check any other for a hang.

        `ending` is the process's, from before its last reports were read. `elapsed` is the time since the last call.
        """
        if not ending:
            if self._problem is None:
                self._check_progress(elapsed)
            elif time.monotonic() > self._deadline:
                self.process.kill()
            return None
        error = self._problem or f"{ending}."
        if isinstance(error, str):
            error = WorkerError(f"The {self.process.name} process {error}\n{self.process.stack_dump()}".rstrip())
        return WorkerFailure(
            role=self.role,
            number=self.number,
            error=error,
            job=self.job,
            was_ready=self.ready,
            was_killed=self._problem is None,
            hung_seconds=self._hung_seconds,
        )

    def _note(self, report: Report, content: Any) -> None:
        if report is Report.LOG:
            logger = logging.getLogger(content.name)
            if logger.isEnabledFor(content.levelno) or content.name.partition(".")[0] != "pipeline":
                logger.handle(content)
        elif report is Report.ERROR and self._problem is None:
            self._problem = content if isinstance(content, PipelineError) else f"failed:\n{content.rstrip()}"
            self._deadline = time.monotonic() + GRACE_SECONDS
        elif report is Report.CLOSED_ONE:
            self._deadline = time.monotonic() + GRACE_SECONDS
        elif report is Report.ANSWER:
            _, answer = self.unanswered.popleft()
            answer.set_result(content)
        elif report is Report.FACTS:
            self.probing = False
            self._clock.still_seconds = 0.0
        elif report is Report.READY:
            self.ready = True
            self._clock.still_seconds = 0.0

    def _check_progress(self, elapsed: float) -> None:
        if self.gauge is None and not self.probing:
            return
        counters = [] if self.gauge is None else self.gauge[BEATS:].tolist()
        limit = self._timeout if self.ready else start_timeout(self._timeout)
        if self._clock.observe(counters, elapsed) > limit:
            self.declare_hung(
                f"hung: it made no progress for {limit:g} s{'' if self.ready else ' while starting'}. "
                f"If it is only slow, raise recovery.timeout_seconds={self._timeout:g}.",
                limit,
            )
