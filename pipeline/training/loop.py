"""The training loop, which is the same in every mode and on every rank."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from pipeline.algorithms.interface import Update
from pipeline.data.source import Round
from pipeline.training.rank_sync import RankSync


class LoopObserver:
    """What happens around the loop's steps. This one does nothing, which is right for every rank but the first."""

    def before_round(self) -> None:
        """Act before the wait for the next round."""

    def while_waiting(self) -> None:
        """Act several times a second during that wait."""

    @contextmanager
    def during_round(self, round_: Round) -> Iterator[None]:
        """Surround the training on one round."""
        yield

    def after_update(self, update: Update) -> None:
        """Act after a gradient step."""


def training_loop(ranks: RankSync, observer: LoopObserver) -> NoReturn:
    """Take a round, train on it, publish and call back, until one of these raises `TrainingEnded` or an error."""
    while True:
        observer.before_round()
        policy, round_ = ranks.next_round(observer.while_waiting)
        with observer.during_round(round_), ranks.collective.in_step():
            for update in policy.train(round_):
                policy.publisher.publish()
                observer.after_update(update)
            ranks.policies.source.release()
