"""One pool during a run: adding the learner to it, drawing its line-up, and recording its results."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.callbacks.agent import Agent
from pipeline.errors import ConfigError
from pipeline.runs.folder import RunFolder
from pipeline.selfplay.league import League
from pipeline.selfplay.players import Opponent, Player
from pipeline.selfplay.pool import Pool
from pipeline.selfplay.sides import Side
from pipeline.transport.ring import NOBODY

log = logging.getLogger("pipeline.callbacks")

_OPPONENTS_AT_ONCE = 4  # each distinct one costs a forward pass
_CHECKPOINTS_COVERED = 2  # the newest, and the one that a resume falls back on
_RATES = {1: "win_rate", 0: "draw_rate", -1: "loss_rate"}


class PoolSettings(NamedTuple):
    size: int
    strategy: str
    is_named: bool  # whether the user has named its folder, and so wants the opponents that are there
    clear: bool  # whether a new run deletes those


class SidePool:
    """The earlier selves of one side, and the results of the learner that plays against them."""

    def __init__(
        self,
        agent: Agent,
        folder: Path,
        side: Side,
        place: int | None,  # of the side; None if the pool plays both
        prefix: str,  # of its metrics
        settings: PoolSettings,
        saved: Mapping[str, Any] | None,  # what `state` gave
    ) -> None:
        self._agent = agent
        self.side = side
        self._place = place
        self._prefix = prefix
        self._settings = settings
        self._outcomes = Counter[int]()  # since the last row of metrics
        self._games_since_draw = saved.get("games_since_draw", 0) if saved else 0
        self._has_warned = False
        self._pool = Pool(folder)
        try:
            self.league = self._open_league(saved)
        except BaseException:
            self._pool.close()
            raise

    def state(self) -> dict[str, Any]:
        return self.league.standings() | {
            "configured_strategy": self._settings.strategy,
            "games_since_draw": self._games_since_draw,
            "next_number": self._pool.next_number,
        }

    def follow_steps(self) -> None:
        self.league.steps = self._agent.num_time_steps
        if self._agent.config.deterministic:  # so that a checkpoint needs no generator's state
            self.league.reseed(self._seed)

    def add_games(self, opponents: Sequence[int], outcomes: Sequence[int]) -> None:
        decided = [game for game in zip(opponents, outcomes, strict=True) if game[0] != NOBODY]
        if not decided:
            return
        numbers, results = zip(*decided, strict=True)
        self.league.add_games(numbers, results)
        self._outcomes.update(results)
        self._games_since_draw += len(results)
        # No sooner, or in a long game every episode under way would have an opponent, and a pass, of its own.
        if self._games_since_draw >= self._agent.training_env.parallel_env_num:
            self.seat()
        self.record()

    def add_learner(self, name: str, rated_as: Player) -> Opponent | None:
        with self._despite_full_disk():
            return self.league.add_own(name, partial(self._agent.save_policy, roles=self.side.roles), rated_as)
        return None

    def seat(self) -> None:
        self._games_since_draw = 0
        if self.league.opponents:
            self._agent.seat_opponents([self.league.draw().number for _ in range(_OPPONENTS_AT_ONCE)], self._place)

    def delete_departed(self) -> None:
        # A deterministic run that is resumed goes on with its games, whichever opponents those had.
        if self.league.has_departed and not self._agent.config.deterministic:
            checkpoints = sorted(RunFolder(self._agent.run_dir).checkpoints_by_steps())[-_CHECKPOINTS_COVERED:]
            with self._despite_full_disk():
                self.league.delete_departed(self._agent.opponents_in_play(), checkpoints)

    def save(self) -> None:
        with self._despite_full_disk():
            self.league.save()

    def record(self) -> None:
        learner = self.league.learner
        ratings = [opponent.mu for opponent in self.league.opponents]
        metrics = {"rating": learner.mu, "rating_sigma": learner.sigma, "opponents": len(ratings)}
        if ratings:
            metrics |= {"best_opponent_rating": max(ratings), "worst_opponent_rating": min(ratings)}
        games = self._outcomes.total()
        if games:
            metrics |= {key: self._outcomes[outcome] / games for outcome, key in _RATES.items()}
        self._agent.record({self._prefix + key: value for key, value in metrics.items()})

    def note_row(self, metrics: Mapping[str, float]) -> None:
        if self._prefix + _RATES[0] in metrics:
            self._outcomes.clear()

    @property
    def _seed(self) -> str:
        return f"{self._agent.config.seed}/{self._agent.num_time_steps}"

    def _open_league(self, saved: Mapping[str, Any] | None) -> League:
        agent = self._agent
        settings = self._settings
        steps = agent.num_time_steps
        require_fit = partial(agent.check_opponent, roles=self.side.roles)
        league = League(self._pool, settings.size, settings.strategy, self._seed, require_fit)
        league.steps = steps
        with self._despite_full_disk():
            # In a new run's own folder, any opponents are from a start that left no checkpoint.
            league.begin(saved, clear=not steps and settings.clear, inherit=bool(steps) or settings.is_named)
        if saved and saved["configured_strategy"] == settings.strategy:
            with suppress(ConfigError):  # one that an earlier start's script had registered
                league.set_strategy(saved["sample_strategy"])
        if agent.config.deterministic and (saved or not settings.is_named):
            # The numbers decide who leaves a full pool, so those given after the checkpoint are given again.
            self._pool.next_number = saved["next_number"] if saved else 1
        return league

    @contextmanager
    def _despite_full_disk(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not self._has_warned:
                log.warning("The pool cannot be written: %s. Its opponents play on.", error.strerror)
            self._has_warned = True
