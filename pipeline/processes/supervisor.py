"""The crew of worker processes, watched by a thread, since an update can keep the learner busy for long."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from multiprocessing.connection import wait
from typing import Any, Self

from pipeline.config.schema import Config
from pipeline.envs.probe import EnvFacts
from pipeline.errors import PipelineError
from pipeline.processes.cleanup import kill_descendants
from pipeline.processes.handle import WorkerHandle
from pipeline.processes.process import WorkerProcess
from pipeline.processes.protocol import GRACE_SECONDS, Job, ProbeRequest, Report, WorkerFailure, give_up
from pipeline.transport.gauges import open_gauge
from pipeline.transport.semaphores import Doorbell

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2
_LONGEST_LOOK_SECONDS = 1.0  # a longer gap means that the whole job was suspended, which is no worker's fault


class ProcessPool:
    """The thread only finds casualties. They are replaced in the learner's thread, which owns the rings' other end."""

    def __init__(self, arena: str, learners_doorbell: str, config: Config) -> None:
        self._arena, self._timeout = arena, config.recovery.timeout_seconds
        # The order of a set of strings is a source of chance too.
        self._variables = {"PYTHONHASHSEED": "0"} if config.deterministic else {}
        self._doorbell = Doorbell(learners_doorbell)
        self._posts: dict[tuple[str, int], WorkerHandle] = {}  # replaced, not changed: the thread may be reading it
        self._casualties: deque[WorkerFailure] = deque()
        self._failure: Exception | None = None
        self._deadline: float | None = None  # by which the workers must have stopped
        self._out_of_patience = self._giving_way = False
        self._thread = threading.Thread(target=self._watch, name="supervisor", daemon=True)
        self.on_failure: Callable[[WorkerFailure], None] = give_up
        self.news: deque[Any] = deque()
        self.facts: EnvFacts | None = None

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._deadline = time.monotonic() + GRACE_SECONDS
            for post in self._posts.values():
                post.process.ask_to_stop()
                if not post.ready and post.role == "predictor":  # it has nothing to close, and imports are slow
                    post.process.kill()
            self._thread.join()
        finally:
            self._deadline, self._out_of_patience = 0.0, True  # a second Ctrl-C ends up here
            self._thread.join()
            for post in self._posts.values():
                if post.ready and not post.process.ending():
                    log.warning("The %s process did not stop in time, and is killed.", post.process.name)
            kill_descendants(f"{self._arena}/")
            for post in self._posts.values():
                post.process.close()
            self._posts, self.on_failure = {}, give_up  # so that their shared memory is unmapped now

    def request_probe(self, request: ProbeRequest, actors: int = 1) -> None:
        self._start("predictor", 0)
        post = self._start("actor", 0)
        post.probing = True
        post.process.send(request)
        for number in range(1, actors):
            self._start("actor", number)

    def assign(self, role: str, number: int, job: Job) -> None:
        post = self._start(role, number)
        post.job, post.gauge, post.ready = job, open_gauge(job.gauge), False
        if self._giving_way:
            post.process.lower_priority()
        post.process.send(job)

    def retire(self, role: str, number: int) -> None:
        self._posts[role, number].retire()

    def ask(self, role: str, number: int, request: Any) -> Future:
        return self._ask(self._posts[role, number], request, Future())

    @property
    def ready(self) -> bool:
        return all(post.ready and not post.retiring for post in self._posts.values())

    def lower_priority(self) -> None:
        self._giving_way = True
        for post in self._posts.values():
            post.process.lower_priority()

    def check(self) -> None:
        while self._casualties and self._failure is None:
            try:
                self._replace(self._casualties.popleft())
            except Exception as error:
                self._failure = error
        if self._failure is not None:
            raise self._failure

    def wait(self, doorbell: Doorbell) -> None:
        doorbell.wait(_POLL_SECONDS)

    def _start(self, role: str, number: int) -> WorkerHandle:
        """A process can be started before its job is known, so that its imports overlap with ours."""
        if (role, number) not in self._posts:
            process = WorkerProcess(role, number, self._arena, self._variables)
            self._posts = {**self._posts, (role, number): WorkerHandle(role, number, process, self._timeout)}
        return self._posts[role, number]

    def _ask(self, post: WorkerHandle, request: Any, answer: Future) -> Future:
        post.unanswered.append((request, answer))
        try:
            post.process.send(request)
        except PipelineError:
            post.unanswered.pop()
            raise
        return answer

    def _replace(self, casualty: WorkerFailure) -> None:
        dead = self._posts[casualty.role, casualty.number]
        self._posts = {key: post for key, post in self._posts.items() if post is not dead}
        dead.process.close()
        if dead.retiring:
            return
        self.on_failure(replace(casualty, job=dead.job))  # it may have been given another since it died
        for request, answer in dead.unanswered:
            self._ask(self._posts[casualty.role, casualty.number], request, answer)

    def _watch(self) -> None:
        looked = time.monotonic()
        try:
            while True:
                live = [post for post in self._posts.values() if not post.over]
                if self._deadline is not None and (
                    not live or self._out_of_patience or time.monotonic() > self._deadline
                ):
                    return
                # A line is closed a moment before its process has ended, so look again soon.
                soon = any(post.hung_up or not post.ready for post in live) or not live
                wait([post.process.connection for post in live if not post.hung_up], 0.02 if soon else _POLL_SECONDS)
                before, looked = looked, time.monotonic()
                for post in live:
                    self._look_at(post, min(looked - before, _LONGEST_LOOK_SECONDS))
        except Exception as error:  # with no supervisor, the learner could wait for ever
            self._failure = error
            self._doorbell.post()

    def _look_at(self, post: WorkerHandle, elapsed: float) -> None:
        ending = post.process.ending()  # first, so that its last words are read before it is reported
        for report, content in post.reports():
            if report is Report.FACTS:
                self.facts = content
            elif report is Report.NEWS:
                self.news.append(content)
            elif report is Report.CLOSED_ONE and self._deadline is not None:
                self._deadline = time.monotonic() + GRACE_SECONDS
            if report in (Report.FACTS, Report.ANSWER, Report.READY):
                self._doorbell.post()
        if casualty := post.examine(ending, elapsed):
            post.process.kill()  # a simulator may hold its line open, with the learner blocked in a send
            post.over = True
            self._casualties.append(casualty)
            self._doorbell.post()
