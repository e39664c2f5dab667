"""How the training loop gets its next round, and how ranks stay together meanwhile.

Several ranks exchange a status before every round, and often while they wait for one. Rank 0 decides.
"""

import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

from pipeline.data.episodes import Episodes
from pipeline.data.source import Round
from pipeline.errors import ConfigError, PipelineError, WorkerError
from pipeline.ranks.collective import Collective
from pipeline.runs.summary import Result
from pipeline.training.live_settings import Changes, LiveSettings
from pipeline.training.policies import Policies
from pipeline.training.policy_runtime import PolicyRuntime
from pipeline.training.signals import Interrupted
from pipeline.training.waiter import Waiter

T = TypeVar("T")

_EXCHANGE_SECONDS = 0.3  # the longest time between two exchanges while a rank waits


class RankSync:
    """Gives the loop its rounds on a single rank. The subclasses do so on several."""

    def __init__(
        self,
        collective: Collective,
        policies: Policies,
        waiter: Waiter,
        settings: LiveSettings,
        own_restarts: Callable[[], int],
    ) -> None:
        self.collective = collective
        self.clock: Callable[[], float] = lambda: 0.0  # the seconds that schedules go by
        self.policies = policies
        self._waiter = waiter
        self._settings = settings
        self._own_restarts = own_restarts
        self._functions: list[Callable[..., Any]] = []

    @property
    def restarts(self) -> int:
        """The number of workers that all ranks have restarted in this start."""
        return self._own_restarts()

    def on_every_rank(self, function: Callable[..., T]) -> Callable[..., list[T]]:
        """Return a function with which rank 0 calls `function` on every rank, between two rounds.

        All ranks must register their own functions, in the same order.
        """
        self._functions.append(function)
        return partial(self._call, len(self._functions) - 1)

    def next_round(self, meanwhile: Callable[[], None]) -> tuple[PolicyRuntime, Round]:
        """Wait for the next round. It holds this rank's batch, and all ranks' episodes and steps."""

        def while_waiting() -> None:
            self.policies.publish()
            meanwhile()

        round_ = self._waiter.until(self.policies.source.take, while_waiting)
        return self.policies.prepare(round_, self.clock()), round_

    def finish(self, result: Result) -> None:
        """Tell any other ranks how the run has ended."""

    def _call(self, function: int, *arguments: Any) -> list[Any]:
        return [self._functions[function](*arguments)]


class RankCall(NamedTuple):
    """Rank 0's request that every rank should call a function that it has registered."""

    function: int
    arguments: tuple[Any, ...]


class _PolicyStatus(NamedTuple):
    """What a rank says of its next round, and of the policy that it is for."""

    episodes: Episodes
    steps: int
    fingerprint: list[float]  # of the weights
    trainable: list[bool]  # by parameter


class _Status(NamedTuple):
    ready: _PolicyStatus | None
    error: BaseException | None = None
    restarts: int = 0
    # Only rank 0's status has the rest.
    seconds: float = 0.0
    settings: Changes | None = None
    call: RankCall | None = None
    result: Result | None = None


class _SeveralRanks(RankSync):
    """What the leader and the followers share."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._taken: Round | None = None  # until every rank has one, which is then for the same policy

    def _wait_for_rounds(self) -> None:
        self._waiter.within(_EXCHANGE_SECONDS, self._take)
        self._waiter.check()
        self.policies.publish()

    def _take(self) -> Round | None:
        self._taken = self._taken or self.policies.source.take()
        return self._taken

    def _ready(self) -> _PolicyStatus | None:
        if self._taken is None:
            return None
        weights = self.policies[self._taken.policy].algorithm.weights
        return _PolicyStatus(self._taken.episodes, self._taken.steps, weights.fingerprint(), weights.trainable())

    def _agreed_round(self, statuses: list[_Status]) -> tuple[PolicyRuntime, Round] | None:
        """Return the next round if all ranks have theirs, with rank 0's weights, settings and clock."""
        by_rank = [status.ready for status in statuses if status.ready and not status.error]
        if self._taken is None or len(by_rank) < len(statuses):
            return None
        round_ = self._taken
        self._taken = None
        if self.collective.rank:
            self._settings.adopt(statuses[0].settings or {})
        policy = self.policies.prepare(round_, statuses[0].seconds)
        # Callbacks run on rank 0 alone, and may have changed the model there.
        policy.algorithm.weights.set_trainable(by_rank[0].trainable)
        if any(each.fingerprint != by_rank[0].fingerprint for each in by_rank):
            for tensor in policy.algorithm.weights.tensors().values():
                self.collective.broadcast(tensor)
        episodes = Episodes.join([each.episodes for each in by_rank])
        return policy, round_._replace(episodes=episodes, steps=sum(each.steps for each in by_rank))

    def _serve(self, call: RankCall) -> list[tuple[Any, BaseException | None]]:
        """Make the call, and return every rank's result and error."""
        return self.collective.gather(self._attempt(partial(self._functions[call.function], *call.arguments)))

    def _attempt(self, work: Callable[[], Any]) -> tuple[Any, BaseException | None]:
        """Return the result of `work`, or its error in a form that can be sent to other ranks."""
        rank = self.collective.rank
        try:
            return work(), None
        except Interrupted as interruption:
            return None, interruption
        except PipelineError as error:
            kind = ConfigError if isinstance(error, ConfigError) else WorkerError
            return None, kind(f"On rank {rank}: {error}")
        except Exception:
            return None, WorkerError(f"Rank {rank} failed:\n{traceback.format_exc().rstrip()}")


class Leader(_SeveralRanks):
    """Rank 0 of several."""

    _others_restarts = 0

    @property
    def restarts(self) -> int:
        return self._own_restarts() + self._others_restarts

    def next_round(self, meanwhile: Callable[[], None]) -> tuple[PolicyRuntime, Round]:
        while True:
            self._wait_for_rounds()
            meanwhile()
            statuses = self._exchange(_Status(self._ready(), seconds=self.clock(), settings=self._settings.to_share()))
            _raise_first([status.error for status in statuses])
            agreed = self._agreed_round(statuses)
            if agreed:
                return agreed

    def finish(self, result: Result) -> None:
        with suppress(WorkerError, Interrupted):  # all is saved, so a lost rank no longer matters
            self._exchange(_Status(None, result=result))

    def _call(self, function: int, *arguments: Any) -> list[Any]:
        call = RankCall(function, arguments)
        self._exchange(_Status(None, call=call))
        outcomes = self._serve(call)
        _raise_first([error for _, error in outcomes])
        return [result for result, _ in outcomes]

    def _exchange(self, own: _Status) -> list[_Status]:
        statuses = self.collective.gather(own)
        self._others_restarts = sum(status.restarts for status in statuses[1:])
        return statuses


class RunEnded(Exception):
    """Leaves a follower's loop, once rank 0 has ended the run."""

    def __init__(self, result: Result) -> None:
        self.result = result


class Follower(_SeveralRanks):
    """Any other rank. It only reports an error of its own, since rank 0 may still need it for the last save."""

    def next_round(self, meanwhile: Callable[[], None]) -> tuple[PolicyRuntime, Round]:
        error = None
        while True:
            if error is None:
                _, error = self._attempt(self._wait_for_rounds)
            self._waiter.pool.news.clear()  # only rank 0 keeps metrics
            statuses = self.collective.gather(_Status(self._ready(), error, self._own_restarts()))
            leader = statuses[0]
            if leader.result:
                raise RunEnded(leader.result)
            if leader.call:
                self._serve(leader.call)
            elif agreed := self._agreed_round(statuses):
                return agreed


def rank_sync_class(collective: Collective) -> type[RankSync]:
    if collective.size == 1:
        return RankSync
    return Leader if collective.rank == 0 else Follower


def _raise_first(errors: list[BaseException | None]) -> None:
    """Raise a rank's signal, or failing that a rank's error, which a signal may have caused."""
    found = [error for error in errors if error is not None]
    signals = [error for error in found if isinstance(error, Interrupted)]
    if found:
        raise (signals or found)[0]
