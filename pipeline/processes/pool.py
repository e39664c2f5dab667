"""The interface of a run's workers, and the pool that runs them in the learner's own thread."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from typing import Any, Protocol

import numpy as np

from pipeline.envs.probe import EnvFacts
from pipeline.errors import WorkerError
from pipeline.processes.protocol import Job, ProbeRequest, Worker, WorkerFailure, raise_failure, timed_step
from pipeline.transport.gauges import open_gauge
from pipeline.transport.semaphores import Doorbell


class WorkerPool(Protocol):
    """The workers of one rank, by role and number. No method blocks for long, so the caller can notice a signal."""

    news: deque[Any]  # from all workers; the reader empties it
    on_failure: Callable[[WorkerFailure], None]  # it must `assign` the worker a job again, or raise

    def request_probe(self, request: ProbeRequest, actors: int = 1) -> None:
        """Start so many actors, and have the first answer the request. Those that get no job must be retired."""

    @property
    def facts(self) -> EnvFacts | None:
        """The answer to the probe, once it has come."""

    def assign(self, role: str, number: int, job: Job) -> None:
        """Give a worker its job, and start that worker if it is not running."""

    def retire(self, role: str, number: int) -> None:
        """Have a worker close its environments and end. The pool is `ready` again once it has."""

    def declare_hung(self, role: str, number: int, problem: str, seconds: float) -> None:
        """Treat a worker as hung for so long, although its loop is turning."""

    def ask(self, role: str, number: int, request: Any) -> Future:
        """Send a request. A worker answers in the order asked, and if it dies first, its successor is asked."""

    @property
    def ready(self) -> bool:
        """Whether every worker has been built."""

    def lower_priority(self) -> None:
        """Let the learner come first where it shares a core with a worker."""

    def check(self) -> None:
        """Pass each worker that has died to `on_failure`, in this thread."""

    def wait(self, doorbell: Doorbell) -> None:
        """Let the workers work for a moment, or until the doorbell rings."""


class InlinePool:
    """The pool for debugging: `breakpoint()` works in an environment, and its exceptions propagate."""

    ready = True

    def __init__(self, owner: ExitStack) -> None:
        self._owner = owner
        self.on_failure: Callable[[WorkerFailure], None] = raise_failure
        self._workers: dict[tuple[str, int], tuple[Worker, np.ndarray]] = {}
        self.news: deque[Any] = deque()
        self.facts: EnvFacts | None = None

    def request_probe(self, request: ProbeRequest, actors: int = 1) -> None:
        self.facts = request.answer()

    def assign(self, role: str, number: int, job: Job) -> None:
        self._workers[role, number] = job.build(self._owner), open_gauge(job.gauge)

    def retire(self, role: str, number: int) -> None:
        self._workers.pop((role, number), None)

    def declare_hung(self, role: str, number: int, problem: str, seconds: float) -> None:
        raise WorkerError(f"The inline {role} {number} {problem}")

    def ask(self, role: str, number: int, request: Any) -> Future:
        worker, _ = self._workers[role, number]
        answer: Future = Future()
        answer.set_result(worker.answer(request))
        return answer

    def lower_priority(self) -> None:
        pass

    def check(self) -> None:
        pass

    def wait(self, doorbell: Doorbell) -> None:
        for worker, gauge in self._workers.values():
            if timed_step(worker, gauge) and (news := worker.news()):
                self.news.append(news)
