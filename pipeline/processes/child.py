"""A worker's process: the loop that drives it, and its connection to the main process."""

import faulthandler
import logging
import logging.handlers
import os
import pickle
import queue
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from typing import Any, NoReturn

import cloudpickle

from pipeline.errors import PipelineError
from pipeline.processes.cleanup import kill_descendants
from pipeline.processes.protocol import (
    DUMP_STACK,
    TAG_VARIABLE,
    FailedRequest,
    Job,
    ProbeRequest,
    Report,
    Welcome,
    Worker,
    timed_step,
)
from pipeline.processes.stop_signals import STOP_SIGNALS, handle_here
from pipeline.processes.streams import tolerant_output
from pipeline.transport.gauges import open_gauge
from pipeline.transport.semaphores import Doorbell

_POLL_SECONDS = 0.1  # the longest that an idle worker takes to notice a stop
_PATIENCE_SECONDS = 0.5  # for the step under way, before it is interrupted
_INTERRUPT = signal.SIGRTMIN + 4  # as free as DUMP_STACK


class _Stopped(BaseException):
    """The order to stop. It is raised in the main thread, wherever that is, to close even a blocked environment."""


class _Parent:
    """The connection to the main process, with a thread that listens on it."""

    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self._connection = Connection(descriptor)
        self._parent_id = os.getppid()
        self._sending = threading.RLock()
        self.welcome: Welcome = pickle.loads(self._connection.recv_bytes())
        self.inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self.stopping = threading.Event()
        self.wake: Callable[[], None] = lambda: None
        self.orphaned = False
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, report: Report, content: Any = None) -> None:
        message = cloudpickle.dumps((report, content))
        with self._sending, suppress(OSError):  # the listener notices a dead parent
            self._connection.send_bytes(message)

    def put_nowait(self, record: logging.LogRecord) -> None:
        """Send a log record, as the queue of a QueueHandler."""
        self.send(Report.LOG, record)

    def _listen(self) -> None:
        self.orphaned = not self._wait_for_stop()
        self.stopping.set()
        self.wake()
        time.sleep(_PATIENCE_SECONDS)
        signal.pthread_kill(threading.main_thread().ident or 0, _INTERRUPT)

    def _wait_for_stop(self) -> bool:
        """Return False if the main process died instead. A fork of it may be holding the connection open."""
        with suppress(EOFError, OSError):
            while os.getppid() == self._parent_id:
                if self._connection.poll(0.5):
                    message = self._connection.recv_bytes()
                    if not message:
                        return True
                    self.inbox.put(message)
                    self.wake()
        return False


class _Owner(ExitStack):
    """Reports each thing that it closes, so that many slow closes are not taken for one that is stuck."""

    def __init__(self, parent: _Parent) -> None:
        super().__init__()
        self._parent = parent

    def callback(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        super().callback(self._parent.send, Report.CLOSED_ONE)
        return super().callback(function, *args, **kwargs)


def run_worker(descriptor: int, preload: Callable[[], object]) -> NoReturn:
    for number in STOP_SIGNALS:
        # The main process decides when to stop. SIG_IGN would be inherited by simulators.
        handle_here(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    signal.signal(_INTERRUPT, _raise_stopped)
    parent = _Parent(descriptor)
    os.set_inheritable(parent.welcome.dump, False)
    os.set_inheritable(parent.welcome.arena.descriptor, False)
    faulthandler.enable(parent.welcome.dump, all_threads=False)
    # Only the main thread, which takes the signal: reading the frames of one that is running can segfault.
    faulthandler.register(DUMP_STACK, parent.welcome.dump, all_threads=False)
    _adopt(parent)
    try:
        with tolerant_output(), _Owner(parent) as owner:
            try:
                preload()
                parent.welcome.surroundings.adopt_warning_filters()
                _serve(parent, owner)
            except _Stopped:
                pass
            except BaseException as error:
                parent.send(Report.ERROR, error if isinstance(error, PipelineError) else traceback.format_exc())
            finally:
                signal.signal(_INTERRUPT, lambda *_: None)
    except Exception:
        logging.getLogger(__name__).exception("An environment failed to close.")
    finally:
        _exit(parent)


def _adopt(parent: _Parent) -> None:
    """Take over the main process's logging and surroundings, and yield the core to its learner."""
    with suppress(OSError):
        # A woken worker then does not preempt the one that woke it. On few cores, that makes batches larger.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    handler = logging.handlers.QueueHandler(parent)  # type: ignore[arg-type]  # it only ever puts
    logging.basicConfig(level=parent.welcome.surroundings.log_level, format="%(message)s", handlers=[handler])
    # train.log takes our own notes whatever the script's level. The main process drops those that it does not want.
    logging.getLogger("pipeline").setLevel(min(logging.INFO, parent.welcome.surroundings.log_level))
    parent.welcome.surroundings.adopt()


def _serve(parent: _Parent, owner: ExitStack) -> None:
    while isinstance(message := _receive(parent), ProbeRequest):
        parent.send(Report.FACTS, message.answer())
    job: Job | None = message
    while job:
        job = _work(job, parent, owner)


def _work(job: Job, parent: _Parent, owner: ExitStack) -> Job | None:
    """Do a job until told to stop, or until the next job comes, which is returned."""
    owner.close()
    worker = job.build(owner)
    doorbell = Doorbell(job.doorbell)
    gauge = open_gauge(job.gauge)
    parent.wake = doorbell.post
    parent.send(Report.READY)
    while not parent.stopping.is_set():
        doorbell.clear()
        if not parent.inbox.empty():
            message = _receive(parent)
            if isinstance(message, Job):
                return message
            parent.send(Report.ANSWER, _answer(worker, message))
        elif timed_step(worker, gauge):
            if news := worker.news():
                parent.send(Report.NEWS, news)
        else:
            doorbell.wait(_POLL_SECONDS)
    return None


def _answer(worker: Worker, request: Any) -> Any:
    try:
        return worker.answer(request)
    except Exception as error:
        if worker.retries_requests or isinstance(error, PipelineError):
            raise
        raise FailedRequest(f"A callback's call failed in an actor:\n{traceback.format_exc().rstrip()}") from None


def _receive(parent: _Parent) -> Any:
    while not parent.stopping.is_set():
        with suppress(queue.Empty):
            return pickle.loads(parent.inbox.get(timeout=_POLL_SECONDS))
    raise _Stopped


def _raise_stopped(*_: object) -> None:
    raise _Stopped


def _exit(parent: _Parent) -> NoReturn:
    """End the process without unloading torch or joining a simulator's threads, which is slow at best."""
    with suppress(OSError):
        sys.stdout.flush()
    if parent.orphaned:  # nobody else is left to end the simulators
        kill_descendants(os.environ[TAG_VARIABLE])
        os.killpg(0, signal.SIGKILL)
    os._exit(0)
