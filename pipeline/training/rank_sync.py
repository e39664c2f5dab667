"""How ranks stay together. They meet before every round, and often while they wait for one. Rank 0 decides."""

import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from pipeline.algorithms.schedules import scheduled_rates
from pipeline.data.batch import Batch
from pipeline.errors import ConfigError, PipelineError, WorkerError
from pipeline.ranks.collective import Collective
from pipeline.runs.episodes import Episodes
from pipeline.runs.summary import Result
from pipeline.training.assembly import Assembly
from pipeline.training.signals import Interrupted

_MEET_SECONDS = 0.3

Errand = Callable[[Assembly], Any]


class _Note(NamedTuple):
    episodes: Episodes | None = None  # of its next round, once it has one
    trouble: BaseException | None = None
    restarts: int = 0
    # Only from rank 0:
    seconds: float = 0.0  # for schedules that go by the clock
    errand: Errand | None = None
    farewell: Result | None = None


class Leader:
    """Rank 0's side. With no other ranks, it only passes things on."""

    def __init__(self, team: Collective, parts: Assembly) -> None:
        self.team, self._parts = team, parts
        self._others_restarts = 0

    @property
    def restarts(self) -> int:
        return self._parts.recovery.restarts + self._others_restarts

    def next_round(self, meanwhile: Callable[[], None], clock: Callable[[], float]) -> tuple[Batch, Episodes, float]:
        """Gives this rank's sequences, all ranks' episodes, and the time that all go by."""
        watch, feed = self._parts.watch, self._parts.feed
        if self.team.size == 1:
            return *watch.until(feed.take, meanwhile), clock()
        taken = None
        while True:
            taken = taken or watch.within(_MEET_SECONDS, feed.take)
            watch.check()
            meanwhile()
            notes = self._meet(_Note(taken[1] if taken else None, seconds=clock()))
            _raise_first([note.trouble for note in notes])
            if taken and _all_ready(notes):
                return taken[0], Episodes.join([note.episodes for note in notes if note.episodes]), notes[0].seconds

    def send_on(self, errand: Errand) -> list[Any]:
        """Have every rank do it, between two rounds. Gives their results."""
        if self.team.size == 1:
            return [errand(self._parts)]
        self._meet(_Note(errand=errand))
        results = self.team.gather(_attempt(self.team, lambda: errand(self._parts)))
        _raise_first([trouble for _, trouble in results])
        return [result for result, _ in results]

    def dismiss(self, result: Result) -> None:
        with suppress(WorkerError, Interrupted):  # all is saved, so a lost rank no longer matters
            self._meet(_Note(farewell=result))

    def _meet(self, note: _Note) -> list[_Note]:
        notes = self.team.gather(note)
        self._others_restarts = sum(note.restarts for note in notes[1:])
        return notes


def follow(team: Collective, parts: Assembly) -> Result:
    """The loop of every other rank. Trouble here is only reported: rank 0 may still need this rank for its save."""
    taken = trouble = None
    while True:
        if not trouble and not taken:
            taken, trouble = _attempt(team, lambda: parts.watch.within(_MEET_SECONDS, parts.feed.take))
        trouble = trouble or _attempt(team, parts.watch.check)[1] or _attempt(team, parts.publisher.publish)[1]
        parts.watch.crew.news.clear()
        notes = team.gather(_Note(taken[1] if taken else None, trouble, parts.recovery.restarts))
        if notes[0].farewell:
            return notes[0].farewell
        if errand := notes[0].errand:
            team.gather(_attempt(team, lambda: errand(parts)))
        elif taken and _all_ready(notes):
            for batch, fresh in parts.learner.minibatches(taken[0]):
                parts.learner.update(batch, fresh, scheduled_rates(parts.config, parts.learner.steps, notes[0].seconds))
                parts.publisher.publish()
            parts.feed.release()
            taken = None


def _all_ready(notes: list[_Note]) -> bool:
    return all(note.episodes and not note.trouble for note in notes)


def _attempt(team: Collective, work: Callable[[], Any]) -> tuple[Any, BaseException | None]:
    """Its result, or its failure in a form that can travel."""
    try:
        return work(), None
    except Interrupted as interruption:
        return None, interruption
    except PipelineError as error:
        return None, (ConfigError if isinstance(error, ConfigError) else WorkerError)(f"On rank {team.rank}: {error}")
    except Exception:
        return None, WorkerError(f"Rank {team.rank} failed:\n{traceback.format_exc().rstrip()}")


def _raise_first(troubles: list[BaseException | None]) -> None:
    """A signal comes before a failure, which it may have caused."""
    for trouble in sorted(filter(None, troubles), key=lambda trouble: not isinstance(trouble, Interrupted)):
        raise trouble
