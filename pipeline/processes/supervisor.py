"""The pool of worker processes. A thread supervises it, since an update can keep the learner busy for long."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import replace
from multiprocessing.connection import wait
from typing import Any, Self

from pipeline.envs.probe import EnvFacts
from pipeline.processes.cleanup import kill_descendants
from pipeline.processes.handle import WorkerHandle
from pipeline.processes.process import WorkerProcess
from pipeline.processes.protocol import GRACE_SECONDS, Job, ProbeRequest, Report, WorkerFailure, raise_failure
from pipeline.processes.surroundings import Surroundings
from pipeline.transport.blocks import ArenaFile
from pipeline.transport.gauges import open_gauge
from pipeline.transport.semaphores import Doorbell, SemaphoreAddress

log = logging.getLogger(__name__)

LONGEST_COUNTED_GAP = 1.0  # seconds between two checks; a longer gap may mean that the whole job was suspended
_POLL_SECONDS = 0.2
_QUICK_POLL_SECONDS = 0.02


class ProcessPool:
    """Runs each worker in a process of its own.

    Its thread only finds failures. Workers are replaced in the learner's thread, which owns the rings' other end.
    """

    def __init__(
        self,
        arena: ArenaFile,
        learner_doorbell: SemaphoreAddress,
        timeout_seconds: float | None,
        variables: Mapping[str, str],
    ) -> None:
        """`variables` are defaults for the workers' environment."""
        self._arena = arena
        self._timeout = timeout_seconds
        self._variables = variables
        self._surroundings = Surroundings.capture()
        self._doorbell = Doorbell(learner_doorbell)
        self._handles: dict[tuple[str, int], WorkerHandle] = {}  # replaced, not changed: the thread may be reading it
        self._failures: deque[WorkerFailure] = deque()
        self._fatal_error: Exception | None = None
        self._deadline: float | None = None  # by which the workers must have stopped
        self._must_stop_now = False
        self._has_low_priority = False
        self._thread = threading.Thread(target=self._supervise, name="supervisor", daemon=True)
        self.on_failure: Callable[[WorkerFailure], None] = raise_failure
        self.news: deque[Any] = deque()
        self.facts: EnvFacts | None = None

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._deadline = time.monotonic() + GRACE_SECONDS
            for handle in self._handles.values():
                handle.process.ask_to_stop()
                if not handle.ready and handle.role == "predictor":  # it has nothing to close, and imports are slow
                    handle.process.kill()
            self._thread.join()
        finally:  # a second Ctrl-C comes straight here
            self._deadline = 0.0
            self._must_stop_now = True
            self._thread.join()
            for handle in self._handles.values():
                if handle.ready and not handle.process.ending():
                    log.warning("The %s process did not stop in time, and is killed.", handle.process.name)
            kill_descendants(f"{self._arena.name}/")
            for handle in self._handles.values():
                handle.process.close()
            # Without these references, the shared memory is unmapped now.
            self._handles = {}
            self.on_failure = raise_failure

    def request_probe(self, request: ProbeRequest, actors: int = 1) -> None:
        self._start("predictor", 0)
        handle = self._start("actor", 0)
        handle.probing = True
        handle.process.send(request)
        for number in range(1, actors):
            self._start("actor", number)

    def assign(self, role: str, number: int, job: Job) -> None:
        handle = self._start(role, number)
        handle.ready = False
        handle.job = job
        handle.gauge = open_gauge(job.gauge)
        if self._has_low_priority:
            handle.process.lower_priority()
        handle.process.send(job)

    def retire(self, role: str, number: int) -> None:
        self._handles[role, number].retire()

    def declare_hung(self, role: str, number: int, problem: str, seconds: float) -> None:
        self._handles[role, number].declare_hung(problem, seconds)

    def ask(self, role: str, number: int, request: Any) -> Future:
        return self._handles[role, number].ask(request, Future())

    @property
    def ready(self) -> bool:
        return all(handle.ready and not handle.retiring for handle in self._handles.values())

    def lower_priority(self) -> None:
        self._has_low_priority = True
        for handle in self._handles.values():
            handle.process.lower_priority()

    def check(self) -> None:
        while self._failures and self._fatal_error is None:
            try:
                self._replace(self._failures.popleft())
            except Exception as error:
                self._fatal_error = error
        if self._fatal_error is not None:
            raise self._fatal_error

    def wait(self, doorbell: Doorbell) -> None:
        doorbell.wait(_POLL_SECONDS)

    def _start(self, role: str, number: int) -> WorkerHandle:
        """Start a process unless it is running. That may be before its job is known, so that imports overlap."""
        if (role, number) not in self._handles:
            process = WorkerProcess(role, number, self._arena, self._variables, self._surroundings)
            self._handles = {**self._handles, (role, number): WorkerHandle(role, number, process, self._timeout)}
        return self._handles[role, number]

    def _replace(self, failure: WorkerFailure) -> None:
        dead = self._handles[failure.role, failure.number]
        self._handles = {key: handle for key, handle in self._handles.items() if handle is not dead}
        dead.process.close()
        if dead.retiring:
            return
        self.on_failure(replace(failure, job=dead.job))  # it may have been given another job since it died
        for request, answer in dead.unanswered:
            self._handles[failure.role, failure.number].ask(request, answer)

    def _supervise(self) -> None:
        checked_at = time.monotonic()
        try:
            while True:
                live = [handle for handle in self._handles.values() if not handle.reported_dead]
                if self._deadline is not None and (
                    not live or self._must_stop_now or time.monotonic() > self._deadline
                ):
                    return
                # A connection is closed a moment before its process has ended, so that case is checked again soon.
                is_changing = not live or any(handle.disconnected or not handle.ready for handle in live)
                connections = [handle.process.connection for handle in live if not handle.disconnected]
                wait(connections, _QUICK_POLL_SECONDS if is_changing else _POLL_SECONDS)
                now = time.monotonic()
                for handle in live:
                    self._check_worker(handle, min(now - checked_at, LONGEST_COUNTED_GAP))
                checked_at = now
        except Exception as error:  # with no supervisor, the learner could wait for ever
            self._fatal_error = error
            self._doorbell.post()

    def _check_worker(self, handle: WorkerHandle, elapsed: float) -> None:
        ending = handle.process.ending()  # first, so that its last messages are read before it is reported
        for report, content in handle.reports():
            if report is Report.FACTS:
                self.facts = content
            elif report is Report.NEWS:
                self.news.append(content)
            elif report is Report.CLOSED_ONE and self._deadline is not None:
                self._deadline = time.monotonic() + GRACE_SECONDS
            if report in (Report.FACTS, Report.ANSWER, Report.READY):
                self._doorbell.post()
        failure = handle.examine(ending, elapsed)
        if failure:
            handle.process.kill()  # a simulator may hold its connection open, with the learner blocked in a send
            handle.reported_dead = True
            self._failures.append(failure)
            self._doorbell.post()
