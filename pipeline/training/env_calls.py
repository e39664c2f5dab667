"""Calls on one rank's running environments, and the record of them that new environments are given."""

import logging
import pickle
from collections.abc import Container
from concurrent.futures import Future
from typing import Any

import cloudpickle

from pipeline.data.ring_source import RingSource
from pipeline.determinism.source import LockstepSource
from pipeline.envs.calls import EnvCall, PastCall, carried_over
from pipeline.training.launcher import WorkerLauncher
from pipeline.training.waiter import Waiter

log = logging.getLogger(__name__)

_LARGEST_THAT_ADDS_UP = 32_000  # bytes; hundreds of maps or networks would swell memory and every checkpoint


class EnvCalls:
    """An actor makes a call between two steps of its environments."""

    def __init__(self, staff: WorkerLauncher, watch: Waiter, feed: RingSource, pickled: bytes) -> None:
        self._staff, self._watch, self._feed = staff, watch, feed
        stored = pickle.loads(pickled) if pickled else []
        self._past = [PastCall(rollout, EnvCall(*call), agents) for rollout, call, agents in stored]
        self._under_way: tuple[PastCall, list[Future]] | None = None

    def make(self, call: EnvCall, agents: Container[int]) -> dict[int, Any]:
        feed, rollout = self._feed, 0
        if isinstance(feed, LockstepSource):  # at a step that timing has no say in
            self._watch.until(feed.at_rest)
            rollout = feed.frontier
        past = PastCall(rollout, call, agents)
        answers = [
            self._watch.crew.ask("actor", number, (call, agents)) for number in range(self._staff.topology.actors)
        ]
        self._under_way = past, answers
        try:
            self._watch.until(lambda: all(answer.done() for answer in answers))
        finally:
            self._under_way = None
        if call.kind != "get":
            self._keep(past)
        return {agent: result for answer in answers for agent, result in answer.result().items()}

    def made_on(self, actor: int) -> list[PastCall]:
        """One that it has not answered is left out, as its successor will be asked."""
        if self._under_way and self._under_way[1][actor].done():
            return [*self._past, self._under_way[0]]
        return list(self._past)

    def to_bytes(self) -> bytes:
        """Of plain values, so that a checkpoint does not depend on this package's classes."""
        stored = [(rollout, tuple(call), agents) for rollout, call, agents in self._past]
        return cloudpickle.dumps(stored) if stored else b""

    def _keep(self, past: PastCall) -> None:
        try:
            pickled = cloudpickle.dumps(past)  # a copy, since the callback may change an argument later
        except Exception as error:  # only an inline run gets this far with such an argument
            log.warning("The call of %s will not be made again after a resume: %s", past.call.name, error)
            return
        self._past.append(past := pickle.loads(pickled))
        if isinstance(self._feed, LockstepSource):
            return
        if past.call.kind == "set" or len(pickled) > _LARGEST_THAT_ADDS_UP:  # it replaces the ones before it
            self._past = [*(other for other in self._past if _name_of(other) != _name_of(past)), past]
        self._past = carried_over(self._past, [*map(_name_of, self._past)])


def _name_of(past: PastCall) -> object:
    return past.call.kind, past.call.name, past.agents
