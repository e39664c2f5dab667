"""The workers of a run, as the learner sees them; and the crew that works in the learner's own thread."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from typing import Any, Protocol

import numpy as np

from pipeline.envs.probe import EnvFacts
from pipeline.processes.protocol import Job, ProbeRequest, Worker, WorkerFailure, give_up, timed_step
from pipeline.transport.gauges import open_gauge
from pipeline.transport.semaphores import Doorbell


class WorkerPool(Protocol):
    """No method blocks for long, so the caller can always notice a signal."""

    news: deque[Any]  # from all workers; the reader empties it
    on_failure: Callable[[WorkerFailure], None]  # must `assign` the worker's job again, or raise

    def request_probe(self, request: ProbeRequest, actors: int = 1) -> None:
        """The first of these actors answers it. Those that get no job must be retired."""

    @property
    def facts(self) -> EnvFacts | None:
        """The answer to the probe, once it has come."""

    def assign(self, role: str, number: int, job: Job) -> None: ...

    def retire(self, role: str, number: int) -> None:
        """Have it close its environments and end. The crew is `ready` again once it has."""

    def ask(self, role: str, number: int, request: Any) -> Future:
        """A worker answers in the order asked. If it dies first, its successor is asked."""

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
    """For debugging: `breakpoint()` works in an environment, and its exceptions propagate."""

    ready = True

    def __init__(self, owner: ExitStack) -> None:
        self._owner = owner
        self.on_failure: Callable[[WorkerFailure], None] = give_up
        self._workers: dict[tuple[str, int], tuple[Worker, np.ndarray]] = {}
        self.news: deque[Any] = deque()
        self.facts: EnvFacts | None = None

    def request_probe(self, request: ProbeRequest, actors: int = 1) -> None:
        self.facts = request.answer()

    def assign(self, role: str, number: int, job: Job) -> None:
        self._workers[role, number] = job.build(self._owner), open_gauge(job.gauge)

    def retire(self, role: str, number: int) -> None:
        self._workers.pop((role, number), None)

    def ask(self, role: str, number: int, request: Any) -> Future:
        answer: Future = Future()
        answer.set_result(self._workers[role, number][0].answer(request))
        return answer

    def lower_priority(self) -> None:
        pass

    def check(self) -> None:
        pass

    def wait(self, doorbell: Doorbell) -> None:
        for worker, gauge in self._workers.values():
            if timed_step(worker, gauge) and (news := worker.news()):
                self.news.append(news)
