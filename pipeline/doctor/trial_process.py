"""Keeping the environment in a worker process, so that its crash or its hang is only an error here."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from multiprocessing.connection import wait
from typing import TypeVar

from pipeline.config.schema import Config, RecoveryConfig
from pipeline.doctor.trials import Trials, TrialsJob
from pipeline.errors import PipelineError, WorkerError
from pipeline.processes.handle import ProgressClock, WorkerHandle, start_timeout
from pipeline.processes.process import WorkerProcess
from pipeline.processes.protocol import GRACE_SECONDS, WorkerFailure
from pipeline.processes.surroundings import Surroundings
from pipeline.transport.arena import Arena
from pipeline.transport.gauges import ROWS, create_gauges, open_gauge

T = TypeVar("T")

_STEP_SECONDS = 30.0  # a run's own default is too long to sit through
_START_SECONDS = 60.0
_POLL_SECONDS = 0.02


class TrialProcess:
    """Runs trials in a worker. One is started when it is needed, so a trial that kills it does not spoil the next."""

    def __init__(self, config: Config, arena: Arena) -> None:
        (gauge,) = create_gauges(arena, 1)
        self._arena = arena.file
        self._job = TrialsJob(config, arena.semaphore(), gauge)
        self._gauge = open_gauge(gauge)
        self._handle: WorkerHandle | None = None
        self._step_limit = _STEP_SECONDS
        self._start_limit = _START_SECONDS
        asked = config.recovery.timeout_seconds
        if asked and asked != RecoveryConfig.timeout_seconds:
            self._step_limit = asked
            self._start_limit = start_timeout(asked)

    def run(self, trial: Callable[[Trials], T], extra_seconds: float = 0.0) -> T:
        """Return a trial's result. `extra_seconds` is for the builds and steps of a trial that shows no progress."""
        if self._handle is None:
            self._gauge[:] = 0
            process = WorkerProcess("actor", 0, self._arena, {}, Surroundings.capture())
            self._handle = WorkerHandle("actor", 0, process, timeout_seconds=None)
            self._handle.process.send(self._job)
        answer = self._handle.ask(trial, Future())
        try:
            self._wait(self._handle, answer, extra_seconds)
        except BaseException:
            self.close()
            raise
        result = answer.result()
        if isinstance(result, PipelineError):
            raise result
        return result

    def close(self) -> None:
        """End the worker, and whatever it started."""
        if self._handle is None:
            return
        process = self._handle.process
        self._handle = None
        try:
            process.ask_to_stop()
            deadline = time.monotonic() + GRACE_SECONDS
            while not process.ending() and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
        finally:
            process.kill()
            process.close()

    def _wait(self, handle: WorkerHandle, answer: Future, extra_seconds: float) -> None:
        clock = ProgressClock()
        while not answer.done():
            started = time.monotonic()
            wait([] if handle.disconnected else [handle.process.connection], _POLL_SECONDS)
            ending = handle.process.ending()  # first, so that its last messages are read before it is reported
            list(handle.reports())
            failure = handle.examine(ending, 0.0)
            if failure:
                raise _explain(failure, handle.process)
            limit = self._step_limit if self._gauge[ROWS] else self._start_limit + extra_seconds
            if clock.observe(self._gauge[ROWS:].tolist(), time.monotonic() - started) > limit:
                handle.declare_hung("hung.", limit)


def _explain(failure: WorkerFailure, process: WorkerProcess) -> PipelineError:
    if failure.hung_seconds:
        return WorkerError(
            f"The environment hung: it made no progress for {failure.hung_seconds:.3g} s.\n{process.stack_dump()}\n"
            f"Fix it there. If it is only slow, set recovery.timeout_seconds={max(600, 10 * failure.hung_seconds):.0f}."
        )
    if isinstance(failure.error, WorkerError):
        return WorkerError(f"{failure.error}\nFix the environment there. To debug it, train with topology.inline=true.")
    return failure.error
