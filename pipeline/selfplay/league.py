"""A run's opponents, their results and the strategy. The trainer and the HTTP server's threads share one."""

import logging
import secrets
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from random import Random
from typing import Any

from pipeline.errors import ConfigError, did_you_mean
from pipeline.files import UnreadableFile, write_atomically
from pipeline.selfplay.errors import NameTaken, NotReady, Unreadable
from pipeline.selfplay.players import LEARNER_ID, UNTRIED_LOSS_RATE, Opponent, Player
from pipeline.selfplay.pool import Pool, inside
from pipeline.selfplay.ratings import rate
from pipeline.selfplay.strategies import SampleStrategyFactory
from pipeline.selfplay.turnover import is_in_a_checkpoint, next_to_leave

log = logging.getLogger(__name__)

_RATED_PER_ROUND = 32  # games; a rating takes 30 microseconds, and a small game ends thousands of times a second
_RECENT_GAMES = 100  # learner_loss_rate is a moving average over about this many games
_OWN_TYPE = "policy"


class League:
    """The opponents of a run, their results and ratings, and the strategy that draws them. It is thread-safe.

    `size` is the most opponents that it keeps. `require_fit` raises `ConfigError` for weights that cannot play.
    """

    def __init__(self, pool: Pool, size: int, strategy: str, seed: str, require_fit: Callable[[Path], None]) -> None:
        self.steps = 0  # the run's steps so far
        self.learner = Player()
        self._pool = pool
        self._size = size
        self._require_fit = require_fit
        self._run = secrets.token_hex(8)  # tells whether another run has had the pool since a checkpoint
        self._known: dict[int, Opponent] = {}  # oldest first, with those who have left but still have a file
        self._random = Random(seed)
        self._lock = threading.RLock()
        self._is_closed = False
        self.set_strategy(strategy)

    @property
    def opponents(self) -> list[Opponent]:
        """The current members, oldest first."""
        with self._lock:
            return [opponent for opponent in self._known.values() if opponent.left is None]

    @property
    def has_departed(self) -> bool:
        """Whether an opponent that has left still has its file."""
        with self._lock:
            return len(self.opponents) < len(self._known)

    def standings(self) -> dict[str, Any]:
        """Return the league's state as plain values, for a checkpoint or the pool's index."""
        with self._lock:
            return {
                "run": self._run,
                "sample_strategy": self._strategy_name,
                "learner": asdict(self.learner),
                "opponents": [asdict(opponent) for opponent in self._known.values()],
            }

    def begin(self, saved: Mapping[str, Any] | None, clear: bool, inherit: bool = True) -> None:
        """Take up the opponents on disk, or with `clear` delete them. Without `inherit`, they are set aside.

        `saved` are the standings in the checkpoint that the run resumes from, if it resumes.
        """
        on_disk = self._pool.standings
        if saved:
            self._run = saved["run"]
            self.learner = Player(**saved["learner"])
        if saved and on_disk.get("run") == self._run:
            entries = saved["opponents"]  # what happened after the checkpoint is about to happen again
        else:
            if saved:
                log.warning("%s is not the pool that this run left. It is taken as it is now.", self._pool.folder)
            anew = {"joined": 0, "learner_loss_rate": UNTRIED_LOSS_RATE}
            inherited = on_disk.get("opponents", ()) if inherit and not clear else ()
            entries = [each | anew for each in inherited if each["left"] is None]
        for opponent in (Opponent(**entry) for entry in entries):
            path = self._pool.path_of(opponent.number)
            if path and (opponent.left is not None or self._fits(path)):
                opponent.opponent_path = str(path)  # the folder may have moved
                self._known[opponent.number] = opponent
            elif opponent.left is None:
                log.warning("%s leaves the pool, as its weights are missing or damaged.", opponent.opponent_id)
                if path and path.is_file():  # kept, as the fault may be the disk's or this release's
                    path.rename(path.with_suffix(".unreadable"))
        self._trim()
        if clear:
            self._pool.keep_only(self._known)
        else:
            self._pool.set_aside_all_but(self._known)
        self.save()

    def save(self) -> None:
        with self._while_open():
            self._pool.standings = self.standings()
            self._pool.write()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._pool.close()

    def reseed(self, seed: str) -> None:
        with self._lock:
            self._random.seed(seed)

    def set_strategy(self, name: str) -> None:
        with self._while_open():
            self._strategy = SampleStrategyFactory.get_sample_strategy(name)()
            self._strategy_name = name
            self._strategy.random = self._random

    def draw(self) -> Opponent:
        """Return the opponent that the strategy picks."""
        with self._while_open():
            opponents = self.opponents
            if not opponents:
                raise NotReady("The pool has no opponent yet.")
            drawn = self._strategy.sample_opponent(tuple(opponents))
            if not any(drawn is opponent for opponent in opponents):
                raise ConfigError(
                    f"{self._strategy_name} gave {drawn!r}. Return one of the opponents that it is given."
                )
            return drawn

    def add_own(self, name: str, write: Callable[[Path], object], rated_as: Player | None = None) -> Opponent:
        """Add a copy of a learner, by default with this league's learner's rating. `write` saves it to a path."""
        rating = rated_as or self.learner
        with self._while_open():
            opponent_id = name
            copy = 1
            while opponent_id in self._players():  # an earlier run's, or another epoch of the same round
                copy += 1
                opponent_id = f"{name}_{copy}"
            return self._add(opponent_id, write, opponent_type=_OWN_TYPE, mu=rating.mu, sigma=rating.sigma)

    def add_guest(self, opponent_id: str, opponent_path: str, opponent_type: str) -> Opponent:
        """Add an opponent from outside the run, whose checkpoint is inside the pool's folder.

        The pool plays a copy, so that nobody can swap or remove the weights, and it may delete them itself.
        """
        source = inside(self._pool.folder, opponent_path)
        try:
            is_file = source.is_file()
        except OSError:
            is_file = False
        if not is_file:
            raise ConfigError(f"{opponent_path} is not a file. Give a checkpoint inside {self._pool.folder}.")
        self._require_fit(source)

        def copy(path: Path) -> None:
            write_atomically(path, source.read_bytes())
            self._require_fit(path)  # the source may have been changing

        with self._while_open():
            if opponent_id in self._players():
                raise NameTaken(f"opponent_id={opponent_id} is taken. Choose another.")
            return self._add(opponent_id, copy, opponent_type=opponent_type, is_guest=True)

    def add_games(self, numbers: Sequence[int], outcomes: Sequence[int]) -> None:
        """Add the learner's games of one round, by opponent number. All are counted, and a sample is rated."""
        with self._while_open():
            rated = set(self._random.sample(range(len(numbers)), min(len(numbers), _RATED_PER_ROUND)))
            for index, (number, outcome) in enumerate(zip(numbers, outcomes, strict=True)):
                opponent = self._known.get(number)
                if opponent:
                    self._add_game(self.learner, opponent, outcome, index in rated)
                else:  # it played itself, or an opponent whose file has been deleted
                    self.learner.count(outcome)

    def add_battle(self, first_id: str, second_id: str, outcome: int) -> None:
        """Add a game that was played elsewhere. `outcome` is the first player's."""
        with self._while_open():
            players = self._players()
            for name in (first_id, second_id):
                if name not in players:
                    raise ConfigError(f"{name} is not in the pool.{did_you_mean(name, players)}")
            if second_id == LEARNER_ID:
                self._add_game(self.learner, players[first_id], -outcome, is_rated=True)
            else:
                self._add_game(players[first_id], players[second_id], outcome, is_rated=True)

    def delete_departed(self, in_play: Collection[int], checkpoint_steps: Collection[int]) -> None:
        """Delete the files of opponents that have left, unless a game or one of those checkpoints needs them."""
        with self._while_open():
            needed = {
                number: opponent
                for number, opponent in self._known.items()
                if opponent.left is None or number in in_play or is_in_a_checkpoint(opponent, checkpoint_steps)
            }
            if len(needed) < len(self._known):
                self._known = needed
                self._pool.keep_only(needed)
                self.save()

    @contextmanager
    def _while_open(self) -> Iterator[None]:
        """Hold the lock, or raise `NotReady` if the run has ended."""
        with self._lock:
            if self._is_closed:
                raise NotReady("The run has ended.")
            yield

    def _players(self) -> dict[str, Player]:
        return {player.opponent_id: player for player in (self.learner, *self.opponents)}

    def _fits(self, path: Path) -> bool:
        """Return whether the weights can be read. Raise `ConfigError` if they can, but are of another network."""
        try:
            self._require_fit(inside(self._pool.folder, path))
        except Unreadable:
            return False
        except UnreadableFile:
            raise
        except ConfigError as error:
            raise ConfigError(
                f"{path} cannot play in this run. {error} "
                "Give another opponent_pool_path, or begin a run with clear_past_opponents=true."
            ) from None
        return True

    def _add(self, opponent_id: str, write: Callable[[Path], object], **facts: Any) -> Opponent:
        try:
            number, path = self._pool.reserve(opponent_id)
            write(path)
            opponent = Opponent(
                opponent_id=opponent_id, number=number, opponent_path=str(path), joined=self.steps, **facts
            )
            self._known[number] = opponent
        finally:
            self._pool.keep_only(self._known)  # a failure leaves nothing behind
        self._trim()
        self.save()
        return opponent

    def _trim(self) -> None:
        """Mark opponents as having left, until the league is within its size."""
        while len(self.opponents) > self._size:
            next_to_leave(self.opponents, self._size).left = self.steps

    def _add_game(self, first: Player, second: Player, outcome: int, is_rated: bool) -> None:
        first.count(outcome)
        second.count(-outcome)
        if first is self.learner and isinstance(second, Opponent):
            loss = 1.0 if outcome < 0 else 0.0
            second.learner_loss_rate += (loss - second.learner_loss_rate) / _RECENT_GAMES
        if is_rated:
            rate(first, second, outcome)
