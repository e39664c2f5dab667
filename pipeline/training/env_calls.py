"""Calls on one rank's running environments, and the record of them that new environments are given."""

import logging
import pickle
from collections.abc import Callable, Container
from concurrent.futures import Future
from typing import Any

import cloudpickle

from pipeline.envs.calls import EnvCall, PastCall
from pipeline.modes.interface import RunMode
from pipeline.training.waiter import Waiter

log = logging.getLogger(__name__)


class EnvCalls:
    """Sends a callback's call to every actor, which makes it between two steps of its environments."""

    def __init__(self, waiter: Waiter, mode: RunMode, count_actors: Callable[[], int], pickled: bytes) -> None:
        """`pickled` is what `to_bytes` gave for the checkpoint that the run goes on from."""
        self._waiter = waiter
        self._mode = mode
        self._count_actors = count_actors
        stored = pickle.loads(pickled) if pickled else []
        self._past = [PastCall(rollout, EnvCall(*call), envs) for rollout, call, envs in stored]
        self._under_way: tuple[PastCall, list[Future]] | None = None

    def make(self, call: EnvCall, envs: Container[int]) -> dict[int, Any]:
        """Make a call on those of `envs` that this rank has, and return the results by environment."""
        past = PastCall(self._mode.before_env_call(self._waiter.until), call, envs)
        answers = [self._waiter.pool.ask("actor", number, (call, envs)) for number in range(self._count_actors())]
        self._under_way = past, answers
        try:
            self._waiter.until(lambda: all(answer.done() for answer in answers))
        finally:
            self._under_way = None
        if call.kind != "get":
            self._keep(past)
        return {env: result for answer in answers for env, result in answer.result().items()}

    def made_on(self, actor: int) -> list[PastCall]:
        """Return the calls that an actor has made. One that it has not answered is left for its successor."""
        if self._under_way:
            past, answers = self._under_way
            if answers[actor].done():
                return [*self._past, past]
        return list(self._past)

    def to_bytes(self) -> bytes:
        """Pickle the record as plain values, so that a checkpoint does not depend on this package's classes."""
        stored = [(rollout, tuple(call), envs) for rollout, call, envs in self._past]
        return cloudpickle.dumps(stored) if stored else b""

    def _keep(self, past: PastCall) -> None:
        try:
            pickled = cloudpickle.dumps(past)  # a copy, since the callback may change an argument later
        except Exception as error:  # only an inline run gets this far with such an argument
            log.warning("The call of %s will not be made again after a resume: %s", past.call.name, error)
            return
        self._past = self._mode.calls_to_keep([*self._past, pickle.loads(pickled)], len(pickled))
