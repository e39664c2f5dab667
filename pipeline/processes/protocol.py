"""What the main process and a worker say to each other. Never steps: those go through shared memory."""

import signal
import time
from contextlib import ExitStack
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Protocol, runtime_checkable

import numpy as np

from pipeline.determinism.repeatability import require_repeatable
from pipeline.envs.probe import EnvFacts, probe
from pipeline.envs.recipe import Recipe
from pipeline.errors import PipelineError, WorkerError
from pipeline.transport.arena import Block
from pipeline.transport.gauges import BEATS, BUSY_SECONDS

GRACE_SECONDS = 3.0  # that a worker gets to close each environment before it is killed
DUMP_STACK = signal.SIGRTMIN + 5  # a signal that no scheduler sends and no library takes
TAG_VARIABLE = "PIPELINE_WORKER"  # in the environment of a worker, and so of whatever it starts


class FailedRequest(WorkerError):
    """Of a request that a successor would fail too."""


class Worker(Protocol):
    retries_requests: bool = True  # if it raises in one, its successor is asked

    def step(self) -> bool:
        """Do what can be done without waiting. False if that was nothing."""

    def answer(self, request: Any) -> Any:
        """Called between steps."""
        raise TypeError(f"{type(self).__name__} takes no requests.")

    def news(self) -> Any:
        """Anything for the main process that it has not had yet, or None."""
        return None


@runtime_checkable
class Job(Protocol):
    """Describes a worker. Any message after it is a request, or a job that replaces it."""

    @property
    def doorbell(self) -> str: ...

    @property
    def gauge(self) -> Block: ...

    def build(self, owner: ExitStack) -> Worker: ...


def timed_step(worker: Worker, gauge: np.ndarray) -> bool:
    gauge[BEATS] += 1
    started = time.perf_counter()
    if worked := worker.step():
        gauge[BUSY_SECONDS] += time.perf_counter() - started
    return worked


@dataclass(frozen=True)
class Welcome:
    """The first message."""

    arena: str  # to unlink if the main process dies
    log_level: int
    python_path: str | None  # the user's own, for simulators that the worker starts
    dump: int  # the descriptor that takes its stack when it faults or hangs


@dataclass(frozen=True)
class ProbeRequest:
    """An actor may be asked this before its job."""

    recipe: Recipe
    seed: int
    deterministic: bool

    def answer(self) -> EnvFacts:
        facts = probe(self.recipe, self.seed)
        return require_repeatable(self.recipe, facts, self.seed) if self.deterministic else facts


@dataclass(frozen=True)
class WorkerFailure:
    """A worker that is dead, with all that it started."""

    role: str
    number: int
    error: PipelineError  # a WorkerError, or what the worker itself found wrong with the environment
    job: Job | None
    was_ready: bool
    was_killed: bool  # or ended without a word; as opposed to raising, or hanging
    hung_seconds: float


def give_up(casualty: WorkerFailure) -> None:
    raise casualty.error


class Report(Enum):
    """A worker sends pairs of a report and its content."""

    FACTS = auto()  # the answer to a ProbeRequest
    READY = auto()
    ANSWER = auto()
    NEWS = auto()
    CLOSED_ONE = auto()  # while stopping; earns the worker more time
    LOG = auto()  # a LogRecord
    ERROR = auto()  # a PipelineError, or the traceback of any other exception
