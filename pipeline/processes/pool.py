"""The interface of a run's workers, and the pool that runs them in the learner's own thread."""

import traceback
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any, Protocol

import numpy as np

from pipeline.envs.generators import OwnTorchState, generators_preserved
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
        self._torch_states: dict[tuple[str, int], OwnTorchState] = {}  # of the actors
        self.news: deque[Any] = deque()
        self.facts: EnvFacts | None = None

    def request_probe(self, request: ProbeRequest, actors: int = 1) -> None:
        with _exit_as_error("actor", 0), generators_preserved():
            self.facts = request.answer()

    def assign(self, role: str, number: int, job: Job) -> None:
        with _exit_as_error(role, number), ExitStack() as after_build:
            if role == "actor":
                state = self._torch_states[role, number] = OwnTorchState()
                # The two swaps surround the closing of what the build leaves to the owner.
                self._owner.callback(state.swap)
                after_build.callback(self._owner.callback, state.swap)
            with self._own_torch_state(role, number):
                self._workers[role, number] = job.build(self._owner), open_gauge(job.gauge)

    def retire(self, role: str, number: int) -> None:
        self._workers.pop((role, number), None)

    def declare_hung(self, role: str, number: int, problem: str, seconds: float) -> None:
        raise WorkerError(f"The inline {role} {number} {problem}")

    def ask(self, role: str, number: int, request: Any) -> Future:
        worker, _ = self._workers[role, number]
        answer: Future = Future()
        with _exit_as_error(role, number), self._own_torch_state(role, number):
            answer.set_result(worker.answer(request))
        return answer

    def lower_priority(self) -> None:
        pass

    def check(self) -> None:
        pass

    def wait(self, doorbell: Doorbell) -> None:
        for (role, number), (worker, gauge) in self._workers.items():
            with _exit_as_error(role, number), self._own_torch_state(role, number):
                worked = timed_step(worker, gauge)
            if worked and (news := worker.news()):
                self.news.append(news)

    def _own_torch_state(self, role: str, number: int) -> AbstractContextManager[None]:
        """Keep an actor's seeding and draws from changing what the script and its callbacks draw from torch."""
        state = self._torch_states.get((role, number))
        return state.in_use() if state else nullcontext()


@contextmanager
def _exit_as_error(role: str, number: int) -> Iterator[None]:
    """Fail the run if a user's code exits. In a process of its own, it would have ended only that worker."""
    try:
        yield
    except SystemExit as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise WorkerError(
            f"The inline {role} {number} called sys.exit({error.code!r}), at {place.filename}:{place.lineno}. "
            "Raise an exception there instead, or end the episode."
        ) from error
