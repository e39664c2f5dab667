"""Keeping the environment in a worker process, so that its crash or its hang is only an error here."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from multiprocessing.connection import wait
from typing import TypeVar

from pipeline.config.schema import Config, RecoveryConfig
from pipeline.doctor.trials import Trials, TrialsJob
from pipeline.errors import PipelineError, WorkerError
from pipeline.processes.handle import WorkerHandle
from pipeline.processes.process import WorkerProcess
from pipeline.processes.protocol import GRACE_SECONDS
from pipeline.transport.arena import Arena
from pipeline.transport.gauges import ROWS, create_gauges, open_gauge

T = TypeVar("T")

_STEP_SECONDS, _START_SECONDS = 30.0, 60.0  # a run's own default is too long to sit through
_START_FACTOR = 10
_POLL_SECONDS, _DUMP_SECONDS = 0.02, 0.3


class TrialProcess:
    """A worker is started when one is needed, so a trial that kills it does not spoil the next."""

    def __init__(self, config: Config, arena: Arena) -> None:
        self._arena, self._job = arena.name, TrialsJob(config, arena.semaphore(), *create_gauges(arena, 1))
        self._gauge = open_gauge(self._job.gauge)
        self._post: WorkerHandle | None = None
        self._step_limit, self._start_limit = _STEP_SECONDS, _START_SECONDS
        if (asked := config.recovery.timeout_seconds) and asked != RecoveryConfig.timeout_seconds:
            self._step_limit, self._start_limit = asked, max(_START_SECONDS, _START_FACTOR * asked)

    def run(self, trial: Callable[[Trials], T], extra_seconds: float = 0.0) -> T:
        """`extra_seconds` is for the builds and steps of a trial that shows no progress."""
        if self._post is None:
            self._gauge[:] = 0
            self._post = WorkerHandle("actor", 0, WorkerProcess("actor", 0, self._arena, {}), timeout_seconds=None)
            self._post.process.send(self._job)
        answer: Future[T] = Future()
        self._post.unanswered.append((trial, answer))
        self._post.process.send(trial)
        try:
            self._wait(self._post, answer, extra_seconds)
        except BaseException:
            self.close()
            raise
        if isinstance(result := answer.result(), PipelineError):
            raise result
        return result

    def close(self) -> None:
        """Ends the worker, and whatever it started."""
        post, self._post = self._post, None
        if post is None:
            return
        try:
            post.process.ask_to_stop()
            deadline = time.monotonic() + GRACE_SECONDS
            while not post.process.ending() and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
        finally:
            post.process.kill()
            post.process.close()

    def _wait(self, post: WorkerHandle, answer: Future, extra_seconds: float) -> None:
        pulse, since = None, time.monotonic()
        while not answer.done():
            wait([] if post.hung_up else [post.process.connection], _POLL_SECONDS)
            ending = post.process.ending()  # first, so that its last words are read before it is reported
            list(post.reports())
            if casualty := post.examine(ending, 0.0):
                if isinstance(casualty.error, WorkerError):
                    raise WorkerError(
                        f"{casualty.error}\nFix the environment there. To debug it, train with topology.inline=true."
                    )
                raise casualty.error
            if (now := self._gauge[ROWS:].tolist()) != pulse:
                pulse, since = now, time.monotonic()
            limit = self._step_limit if self._gauge[ROWS] else self._start_limit + extra_seconds
            if time.monotonic() - since > limit:
                raise self._hang(post.process, limit)

    def _hang(self, process: WorkerProcess, limit: float) -> WorkerError:
        process.dump_stack()
        time.sleep(_DUMP_SECONDS)
        return WorkerError(
            f"The environment hung: it made no progress for {limit:.3g} s.\n{process.stack_dump()}\n"
            f"Fix it there. If it is only slow, set recovery.timeout_seconds={max(600, 10 * limit):.0f}."
        )
