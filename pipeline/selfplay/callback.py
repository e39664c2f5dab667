"""Training against earlier selves."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pipeline.actor.seating import Seating
from pipeline.callbacks.base import BaseCallback
from pipeline.callbacks.events import Every
from pipeline.config.arguments import flag, optional_path, whole_number
from pipeline.config.schema import Config
from pipeline.envs.recipe import Recipe
from pipeline.errors import ConfigError
from pipeline.imports import require_extra
from pipeline.runs.folder import RunFolder
from pipeline.selfplay.addresses import ADDRESS_FILE
from pipeline.selfplay.players import NAME, NAME_RULE
from pipeline.selfplay.pool import Pool
from pipeline.selfplay.seating import SelfplaySeating
from pipeline.selfplay.strategies import configured_strategy

if TYPE_CHECKING:
    from pipeline.selfplay.league import League

_LINE_UP = 4  # opponents at a time; each distinct one costs a forward pass
_CHECKPOINTS_COVERED = 2  # the newest, and the one that a resume falls back on
_SAVE_SECONDS = 10.0  # for the ratings in the pool's index; a resume takes them from its checkpoint
_RATES = {1: "Selfplay/win_rate", 0: "Selfplay/draw_rate", -1: "Selfplay/loss_rate"}

T = TypeVar("T")


def only_one(kind: type[T], callbacks: list[BaseCallback]) -> T | None:
    """Return the callback of that class, or None. A run with several of them is refused."""
    found = [callback for callback in callbacks if isinstance(callback, kind)]
    if len(found) > 1:
        raise ConfigError(f"A run takes one {type(found[0]).__name__}, and this one has {len(found)}. Keep one.")
    return found[0] if found else None


class SelfplayCallback(BaseCallback):
    """Adds the learner to a pool at the start and every `save_freq` steps, and draws its opponents from that pool.

    `api_address`, `opponent_template` and `copy_script_file` are accepted for OpenRL's configurations, and change
    nothing: the pool is in this process, and its opponents are weights.
    """

    _league: "League | None" = None
    _saved: Any = None

    def __init__(
        self,
        save_freq: int = 20_000,
        opponent_pool_path: str | Path | None = None,
        api_address: str | None = None,
        name_prefix: str = "opponent",
        save_replay_buffer: bool = False,
        opponent_template: str | None = None,
        clear_past_opponents: bool = False,
        copy_script_file: bool = False,
        verbose: int = 0,
        sample_strategy: str = "HardOpponent",
        max_opponents: int = 20,
    ) -> None:
        super().__init__(verbose)
        if save_replay_buffer:
            raise ConfigError("save_replay_buffer=true, but these algorithms keep no replay buffer. Use false.")
        if not NAME.fullmatch(str(name_prefix)):
            raise ConfigError(f"name_prefix={name_prefix} is not allowed. Use {NAME_RULE}.")
        self.save_freq = whole_number("save_freq", save_freq, least=0)
        self.name_prefix = str(name_prefix)
        self.opponent_pool_path = optional_path("opponent_pool_path", opponent_pool_path)
        self.clear_past_opponents = flag("clear_past_opponents", clear_past_opponents)
        self.sample_strategy = configured_strategy(sample_strategy)
        self.max_opponents = whole_number("max_opponents", max_opponents, least=2)

    def pool_folder(self, run_dir: Path) -> Path:
        return self.opponent_pool_path or run_dir / "selfplay"

    def make_seating(self, run_dir: Path) -> Seating:
        return SelfplaySeating(self.pool_folder(run_dir))

    @property
    def league(self) -> "League":
        """The run's league. It is opened on first use, so that a SelfplayAPI may come first in the list."""
        if self._league is None:
            self._league = self._open_league()
        return self._league

    def _link_to_others(self, callbacks: list[BaseCallback]) -> None:
        only_one(SelfplayCallback, callbacks)

    def check_before_run(self, config: Config, recipe: Recipe) -> None:
        require_extra("selfplay", "openskill", "SelfplayCallback")
        if config.deterministic:
            raise ConfigError(
                "Self-play draws its opponents as results come in, so it cannot repeat. Use deterministic=false."
            )

    def _init_callback(self) -> None:
        self._every = Every(self.save_freq, self)
        self._league = None
        self._saved = None
        self._outcomes = Counter[int]()  # since the last row of metrics
        self._written_at = time.monotonic()
        self._has_warned = False
        (self.agent.run_dir / ADDRESS_FILE).unlink(missing_ok=True)  # a killed start's

    def checkpoint_state(self) -> Any:
        if self._league is None:
            return self._saved
        return self._league.standings() | {"configured_strategy": self.sample_strategy}

    def restore_checkpoint_state(self, state: Any) -> None:
        self._saved = state

    def _on_training_start(self) -> None:
        self._seat()
        self._record()

    def update_locals(self, locals_: dict[str, Any]) -> None:
        """Take the games in. This hook comes before any callback's checkpoint, and reaches a nested callback too."""
        super().update_locals(locals_)
        self.league.steps = self.num_time_steps
        episodes = locals_.get("episodes")
        if episodes and episodes.outcomes:
            self.league.add_games(episodes.opponents, episodes.outcomes)
            self._outcomes.update(episodes.outcomes)
            self._games_since_draw += len(episodes.outcomes)
            # No sooner, or in a long game every episode under way would have an opponent, and a pass, of its own.
            if self._games_since_draw >= self.training_env.parallel_env_num:
                self._seat()
            self._record()
        if time.monotonic() - self._written_at >= _SAVE_SECONDS:
            self._written_at = time.monotonic()
            self._delete_departed()
            with self._despite_full_disk():
                self.league.save()

    def _on_step(self) -> bool:
        if self._every.is_due():
            self._add_learner(self.league)
            self._seat()
            self._delete_departed()
            self._record()
        return True

    def _on_metrics(self, metrics: dict[str, float]) -> None:
        if _RATES[0] in metrics:
            self._outcomes.clear()

    def _on_training_end(self) -> None:
        if self._league is not None:
            try:
                with self._despite_full_disk():
                    self._league.save()
            finally:
                self._league.close()

    def _open_league(self) -> "League":
        from pipeline.selfplay.league import League  # brings in openskill

        agent = self.agent
        saved = self._saved
        steps = self.num_time_steps
        pool = Pool(self.pool_folder(agent.run_dir))
        try:
            seed = f"{agent.config.seed}/{steps}"
            league = League(pool, self.max_opponents, self.sample_strategy, seed, agent.check_opponent)
            league.steps = steps
            # In a new run's own folder, any opponents are from a start that left no checkpoint.
            inherit = bool(steps or self.opponent_pool_path)
            with self._despite_full_disk():
                league.begin(saved, clear=not steps and self.clear_past_opponents, inherit=inherit)
            if saved and saved["configured_strategy"] == self.sample_strategy:
                with suppress(ConfigError):  # one that an earlier start's script had registered
                    league.set_strategy(saved["sample_strategy"])
            if not saved or not league.opponents:
                self._add_learner(league)
        except BaseException:
            pool.close()
            raise
        return league

    def _add_learner(self, league: "League") -> None:
        with self._despite_full_disk():
            added = league.add_own(f"{self.name_prefix}_{self.num_time_steps}_steps", self.agent.save_policy)
            if self.verbose:
                self.logger.info("Saved the opponent %s", added.opponent_path)

    def _seat(self) -> None:
        self._games_since_draw = 0
        if self.league.opponents:
            self.agent.seat_opponents([self.league.draw().number for _ in range(_LINE_UP)])

    def _delete_departed(self) -> None:
        if self.league.has_departed:
            checkpoints = sorted(RunFolder(self.agent.run_dir).checkpoints_by_steps())[-_CHECKPOINTS_COVERED:]
            with self._despite_full_disk():
                self.league.delete_departed(self.agent.opponents_in_play(), checkpoints)

    def _record(self) -> None:
        learner = self.league.learner
        ratings = [opponent.mu for opponent in self.league.opponents]
        metrics = {"Selfplay/rating": learner.mu, "Selfplay/rating_sigma": learner.sigma}
        metrics["Selfplay/opponents"] = len(ratings)
        if ratings:
            metrics |= {"Selfplay/best_opponent_rating": max(ratings), "Selfplay/worst_opponent_rating": min(ratings)}
        games = self._outcomes.total()
        if games:
            metrics |= {key: self._outcomes[outcome] / games for outcome, key in _RATES.items()}
        self.agent.record(metrics)

    @contextmanager
    def _despite_full_disk(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not self._has_warned:
                self.logger.warning("The pool cannot be written: %s. Its opponents play on.", error.strerror)
            self._has_warned = True
