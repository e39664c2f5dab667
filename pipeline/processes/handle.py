"""One worker as the supervisor sees it: what it has said, and whether it is dead or hung."""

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

_START_FACTOR, _LEAST_START_SECONDS = 10, 60.0  # imports and builds take far longer than steps
_LAST_WORDS_SECONDS = 1.0  # for a hung worker to dump its stack, and to begin closing its environments


class WorkerHandle:
    def __init__(self, role: str, number: int, process: WorkerProcess, timeout_seconds: float | None) -> None:
        self.role, self.number, self.process = role, number, process
        self.ready = self.hung_up = self.over = self.probing = self.retiring = False
        self.job: Job | None = None
        self.gauge: np.ndarray | None = None
        self.unanswered: deque[tuple[Any, Future]] = deque()
        self._timeout = timeout_seconds or math.inf
        self._pulse: list[float] = []
        self._silent_seconds = self._hung_seconds = 0.0
        self._trouble: PipelineError | str | None = None  # what it reported, or that it hung
        self._deadline = math.inf  # for one in trouble to end by itself

    def retire(self) -> None:
        self.retiring, self.ready = True, False
        self._trouble, self._deadline = "was retired.", time.monotonic() + GRACE_SECONDS
        self.process.ask_to_stop()

    def reports(self) -> Iterator[tuple[Report, Any]]:
        """All that has come, after it has been taken note of here."""
        while not self.hung_up:
            try:
                if not self.process.connection.poll():
                    return
                report, content = pickle.loads(self.process.connection.recv_bytes())
            except BlockingIOError:
                self._trouble = self._trouble or "hung in the middle of a message."
                self._deadline, self.hung_up = 0.0, True
                return
            except (EOFError, OSError):
                self.hung_up = True
                return
            self._note(report, content)
            yield report, content

    def examine(self, ending: str | None, elapsed: float) -> WorkerFailure | None:
        """`ending` is the process's, from before its last reports were read. `elapsed` is since the last look."""
        if not ending:
            if self._trouble is None:
                self._feel_pulse(elapsed)
            elif time.monotonic() > self._deadline:
                self.process.kill()
            return None
        error = self._trouble or f"{ending}."
        if isinstance(error, str):
            error = WorkerError(f"The {self.process.name} process {error}\n{self.process.stack_dump()}".rstrip())
        return WorkerFailure(
            self.role, self.number, error, self.job, self.ready, self._trouble is None, self._hung_seconds
        )

    def _note(self, report: Report, content: Any) -> None:
        if report is Report.LOG:
            logging.getLogger(content.name).handle(content)
        elif report is Report.ERROR and self._trouble is None:
            self._trouble = content if isinstance(content, PipelineError) else f"failed:\n{content.rstrip()}"
            self._deadline = time.monotonic() + GRACE_SECONDS
        elif report is Report.CLOSED_ONE:
            self._deadline = time.monotonic() + GRACE_SECONDS
        elif report is Report.ANSWER:
            self.unanswered.popleft()[1].set_result(content)
        elif report is Report.FACTS:
            self.probing, self._silent_seconds = False, 0.0
        elif report is Report.READY:
            self.ready, self._silent_seconds = True, 0.0

    def _feel_pulse(self, elapsed: float) -> None:
        if self.gauge is None and not self.probing:
            return
        pulse = [] if self.gauge is None else self.gauge[BEATS:].tolist()
        self._silent_seconds = self._silent_seconds + elapsed if pulse == self._pulse else 0.0
        self._pulse = pulse
        limit = self._timeout if self.ready else max(_LEAST_START_SECONDS, _START_FACTOR * self._timeout)
        if self._silent_seconds > limit:
            self._trouble = (
                f"hung: it made no progress for {limit:g} s{'' if self.ready else ' while starting'}. "
                f"If it is only slow, raise recovery.timeout_seconds={self._timeout:g}."
            )
            self._hung_seconds, self._deadline = limit, time.monotonic() + _LAST_WORDS_SECONDS
            self.process.dump_stack()
            self.process.ask_to_stop()
