"""What the main process and a worker say to each other. Steps are not among it: those go through shared memory."""

import signal
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Protocol, runtime_checkable

import numpy as np

from pipeline.envs.probe import EnvFacts
from pipeline.envs.recipe import Recipe
from pipeline.errors import PipelineError, WorkerError
from pipeline.processes.surroundings import Surroundings
from pipeline.transport.blocks import ArenaFile, Block
from pipeline.transport.gauges import BEATS, BUSY_SECONDS
from pipeline.transport.semaphores import SemaphoreAddress

GRACE_SECONDS = 3.0  # that a worker gets to close each environment before it is killed
DUMP_STACK = signal.SIGRTMIN + 5  # a signal that no scheduler sends and no library takes
TAG_VARIABLE = "PIPELINE_WORKER"  # in the environment of a worker, and so of whatever it starts


class FailedRequest(WorkerError):
    """An error in a request, which restarting the worker would not cure."""


class Worker(Protocol):
    """An actor, a predictor or an evaluator: an object that a loop drives, in its own process or inline."""

    retries_requests: bool = True  # whether its successor is asked a request in which it raised

    def step(self) -> bool:
        """Do what can be done without waiting, and return False if that was nothing."""

    def answer(self, request: Any) -> Any:
        """Answer a request from the main process, between two steps."""
        raise TypeError(f"{type(self).__name__} takes no requests.")

    def news(self) -> Any:
        """Return anything for the main process that it has not had yet, or None."""
        return None


@runtime_checkable
class Job(Protocol):
    """The description of a worker. Any message after it is a request, or a job that replaces it."""

    @property
    def doorbell(self) -> SemaphoreAddress: ...

    @property
    def gauge(self) -> Block: ...

    def build(self, owner: ExitStack) -> Worker: ...


def timed_step(worker: Worker, gauge: np.ndarray) -> bool:
    """Step the worker, and note that in its gauge."""
    gauge[BEATS] += 1
    started = time.perf_counter()
    worked = worker.step()
    if worked:
        gauge[BUSY_SECONDS] += time.perf_counter() - started
    return worked


@dataclass(frozen=True)
class Welcome:
    """The first message to a worker process."""

    arena: ArenaFile
    surroundings: Surroundings
    dump: int  # the descriptor that takes its stack when it faults or hangs


@dataclass(frozen=True)
class ProbeRequest:
    """A request for the facts of an environment, which an actor may get before its job."""

    probe: Callable[[Recipe, int], EnvFacts]
    recipe: Recipe
    seed: int

    def answer(self) -> EnvFacts:
        return self.probe(self.recipe, self.seed)


@dataclass(frozen=True, kw_only=True)
class WorkerFailure:
    """The report of a worker that is dead, with all the processes that it started."""

    role: str
    number: int
    error: PipelineError  # a WorkerError, or what the worker itself found wrong with the environment
    job: Job | None
    was_ready: bool
    was_killed: bool  # or ended without a word; as opposed to raising, or hanging
    hung_seconds: float


def raise_failure(failure: WorkerFailure) -> None:
    raise failure.error


class Report(Enum):
    """The kinds of message from a worker. Each is sent in a pair with its content."""

    FACTS = auto()  # the answer to a ProbeRequest
    READY = auto()
    ANSWER = auto()
    NEWS = auto()
    CLOSED_ONE = auto()  # an environment, while stopping; it earns the worker more time
    LOG = auto()  # a LogRecord
    ERROR = auto()  # a PipelineError, or the traceback of any other exception
