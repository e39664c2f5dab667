"""The crew of worker processes, watched by a thread, since an update can keep the learner busy for long."""

import logging
import pickle
import threading
import time
from collections import deque
from concurrent.futures import Future
from multiprocessing.connection import wait
from typing import Any, Self

from pipeline.envs.probe import EnvFacts
from pipeline.errors import PipelineError, WorkerError
from pipeline.transport.semaphores import Doorbell
from pipeline.workers.process import WorkerProcess
from pipeline.workers.protocol import GRACE_SECONDS, Job, ProbeRequest, Report

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2


class Supervisor:
    def __init__(self, arena: str, learners_doorbell: str) -> None:
        self._arena = arena
        self._doorbell = Doorbell(learners_doorbell)
        self._processes: dict[tuple[str, int], WorkerProcess] = {}
        self._failure: BaseException | None = None
        self._deadline: float | None = None  # by which the workers must have stopped
        self._out_of_patience = False
        self._thread = threading.Thread(target=self._watch, name="supervisor", daemon=True)
        self.news: deque[Any] = deque()
        self.facts: EnvFacts | None = None

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._deadline = time.monotonic() + GRACE_SECONDS
            for process in self._processes.values():
                process.ask_to_stop()
            self._thread.join()
        finally:
            self._deadline, self._out_of_patience = 0.0, True  # a second Ctrl-C ends up here
            self._thread.join()
            for process in self._processes.values():
                if process.ready and not process.ending():
                    log.warning("The %s process did not stop in time, and is killed.", process.name)
                process.kill()

    def start(self, role: str, number: int) -> WorkerProcess:
        """A process can be started before its job is known, so that its imports overlap with ours."""
        if (role, number) not in self._processes:
            # Replaced, not changed: the thread may be reading it.
            self._processes = {**self._processes, (role, number): WorkerProcess(role, number, self._arena)}
        return self._processes[role, number]

    def request_probe(self, request: ProbeRequest) -> None:
        self.start("predictor", 0)
        self.start("actor", 0).send(request)

    def assign(self, role: str, number: int, job: Job) -> None:
        self.start(role, number).send(job)

    def ask(self, role: str, number: int, request: Any) -> Future:
        process, answer = self._processes[role, number], Future[Any]()
        process.unanswered.append(answer)
        try:
            process.send(request)
        except PipelineError:
            process.unanswered.pop()
            raise
        return answer

    @property
    def ready(self) -> bool:
        return all(process.ready for process in self._processes.values())

    def give_way(self) -> None:
        for process in self._processes.values():
            process.give_way()

    def check(self) -> None:
        if self._failure is not None:
            raise self._failure

    def wait(self, doorbell: Doorbell) -> None:
        doorbell.wait(_POLL_SECONDS)

    def _watch(self) -> None:
        ended: set[WorkerProcess] = set()
        hung_up: set[WorkerProcess] = set()
        try:
            while True:
                live = [process for process in self._processes.values() if process not in ended]
                if self._deadline is not None and (
                    not live or self._out_of_patience or time.monotonic() > self._deadline
                ):
                    return
                # A line is closed a moment before its process has ended, so look again soon.
                soon = any(process in hung_up or not process.ready for process in live) or not live
                wait([p.connection for p in live if p not in hung_up], 0.02 if soon else _POLL_SECONDS)
                for process in live:
                    ending = process.ending()  # first, so that its last words are read before it is reported
                    if process not in hung_up and not self._read(process):
                        hung_up.add(process)
                    if ending:
                        ended.add(process)
                        self._fail(WorkerError(f"The {process.name} process {ending}."))
        except Exception as error:  # with no supervisor, the learner could wait for ever
            self._fail(error)

    def _read(self, process: WorkerProcess) -> bool:
        """False once the line is closed."""
        while True:
            try:
                if not process.connection.poll():
                    return True
                message = process.connection.recv_bytes()
            except (EOFError, OSError):
                return False
            report, content = pickle.loads(message)
            if report is Report.LOG:
                logging.getLogger(content.name).handle(content)
            elif report is Report.ERROR:
                short = isinstance(content, PipelineError)
                self._fail(content if short else WorkerError(f"The {process.name} process failed:\n{content.rstrip()}"))
            elif report is Report.FACTS:
                self.facts = content
                self._doorbell.post()
            elif report is Report.ANSWER:
                process.unanswered.popleft().set_result(content)
                self._doorbell.post()
            elif report is Report.NEWS:
                self.news.append(content)
            elif report is Report.READY:
                process.ready = True
                self._doorbell.post()
            elif report is Report.CLOSED_ONE and self._deadline is not None:
                self._deadline = time.monotonic() + GRACE_SECONDS

    def _fail(self, failure: BaseException) -> None:
        if self._failure is None and self._deadline is None:
            self._failure = failure
            self._doorbell.post()
