"""Training against earlier selves."""

import time
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pipeline.actor.seating import Seating
from pipeline.callbacks.base import BaseCallback
from pipeline.callbacks.events import Every
from pipeline.config.arguments import flag, optional_path, whole_number
from pipeline.config.schema import Config
from pipeline.envs.recipe import Recipe
from pipeline.errors import ConfigError, did_you_mean
from pipeline.imports import require_extra
from pipeline.selfplay.addresses import ADDRESS_FILE
from pipeline.selfplay.players import NAME, NAME_RULE
from pipeline.selfplay.seating import SelfplaySeating
from pipeline.selfplay.strategies import configured_strategy

if TYPE_CHECKING:
    from pipeline.selfplay.league import League
    from pipeline.selfplay.side_pool import SidePool

_SAVE_SECONDS = 10.0  # for the ratings in the pool's index; a resume takes them from its checkpoint

T = TypeVar("T")


def only_one(kind: type[T], callbacks: list[BaseCallback]) -> T | None:
    """Return the callback of that class, or None. A run with several of them is refused."""
    found = [callback for callback in callbacks if isinstance(callback, kind)]
    if len(found) > 1:
        raise ConfigError(f"A run takes one {type(found[0]).__name__}, and this one has {len(found)}. Keep one.")
    return found[0] if found else None


class SelfplayCallback(BaseCallback):
    """Adds the learner to a pool at the start and every `save_freq` steps, and draws its opponents from that pool.

    Sides that have different roles get a pool each. `teams` names the two sides by globs, where the game's roles or
    names do not. `api_address`, `opponent_template` and `copy_script_file` are accepted for OpenRL's
    configurations, and change nothing: the pool is in this process, and its opponents are weights.
    """

    _seating: SelfplaySeating
    _opened: "list[SidePool] | None" = None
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
        teams: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(verbose)
        if save_replay_buffer:
            raise ConfigError("save_replay_buffer=true is not needed: a run saves its replay by itself. Use false.")
        if not NAME.fullmatch(str(name_prefix)):
            raise ConfigError(f"name_prefix={name_prefix} is not allowed. Use {NAME_RULE}.")
        self.save_freq = whole_number("save_freq", save_freq, least=0)
        self.name_prefix = str(name_prefix)
        self.opponent_pool_path = optional_path("opponent_pool_path", opponent_pool_path)
        self.clear_past_opponents = flag("clear_past_opponents", clear_past_opponents)
        self.sample_strategy = configured_strategy(sample_strategy)
        self.max_opponents = whole_number("max_opponents", max_opponents, least=2)
        if not (teams is None or isinstance(teams, Mapping)):
            raise ConfigError(f'teams={teams} is not allowed. Use a mapping like {{red: "red_*", blue: "blue_*"}}.')
        self.teams = teams and dict(teams)

    def pool_folder(self, run_dir: Path) -> Path:
        return self.opponent_pool_path or run_dir / "selfplay"

    def make_seating(self, run_dir: Path) -> Seating:
        self._seating = SelfplaySeating(self.pool_folder(run_dir), self.teams)
        return self._seating

    @property
    def league(self) -> "League":
        """The run's league, or with a pool for each side the first side's."""
        return self.league_of(None)

    def league_of(self, side: str | None) -> "League":
        """Return the league whose opponents play that side."""
        names = [each.name for each in self._seating.sides]
        if side is not None and side not in names:
            raise ConfigError(f"The game has no side {side}.{did_you_mean(side, names)} Use {' or '.join(names)}.")
        return self._pools[-1 if side == names[1] else 0].league

    @property
    def _pools(self) -> "list[SidePool]":
        """They are opened on first use, so that a SelfplayAPI may come first in the list."""
        if self._opened is None:
            self._opened = self._open_pools()
        return self._opened

    def _link_to_others(self, callbacks: list[BaseCallback]) -> None:
        only_one(SelfplayCallback, callbacks)

    def check_before_run(self, config: Config, recipe: Recipe) -> None:
        require_extra("selfplay", "openskill", "SelfplayCallback")

    def _init_callback(self) -> None:
        self._every = Every(self.save_freq, self)
        self._opened = None
        self._saved = None
        self._written_at = time.monotonic()
        (self.agent.run_dir / ADDRESS_FILE).unlink(missing_ok=True)  # a killed start's

    def checkpoint_state(self) -> Any:
        if self._opened is None:
            return self._saved
        states = [pool.state() for pool in self._opened]
        return states[0] if len(states) == 1 else states

    def restore_checkpoint_state(self, state: Any) -> None:
        self._saved = state

    def _on_training_start(self) -> None:
        for pool in self._pools:
            if not (self._saved and self.agent.config.deterministic):  # then the checkpoint has the line-ups
                pool.seat()
            pool.record()

    def update_locals(self, locals_: dict[str, Any]) -> None:
        """Take the games in. This hook comes before any callback's checkpoint, and reaches a nested callback too."""
        super().update_locals(locals_)
        for pool in self._pools:
            pool.follow_steps()
        episodes = locals_.get("episodes")
        if episodes and episodes.outcomes:
            played = self._pools[-1 if locals_.get("role") in self._pools[0].side.roles else 0]
            played.add_games(episodes.opponents, episodes.outcomes)
        if time.monotonic() - self._written_at >= _SAVE_SECONDS:
            self._written_at = time.monotonic()
            for pool in self._pools:
                pool.delete_departed()
                pool.save()

    def _on_step(self) -> bool:
        if self._every.is_due():
            for pool in self._pools:
                self._add_learner(pool, self._pools)
                pool.seat()
                pool.delete_departed()
                pool.record()
        return True

    def _on_metrics(self, metrics: dict[str, float]) -> None:
        for pool in self._opened or ():
            pool.note_row(metrics)

    def _on_training_end(self) -> None:
        with ExitStack() as at_the_end:
            for pool in self._opened or ():
                at_the_end.callback(pool.league.close)
                at_the_end.callback(pool.save)

    def _open_pools(self) -> "list[SidePool]":
        from pipeline.selfplay.side_pool import PoolSettings, SidePool  # brings in openskill

        seating = self._seating
        is_named = self.opponent_pool_path is not None
        settings = PoolSettings(self.max_opponents, self.sample_strategy, is_named, self.clear_past_opponents)
        places: list[int | None] = [None] if seating.has_one_pool else [0, 1]
        states = self._saved if isinstance(self._saved, list) else [self._saved for _ in places]
        pools = []
        with ExitStack() as on_error:
            for place, saved in zip(places, states, strict=True):
                side = seating.sides[place or 0]
                # A pool's metrics are those of the learner that plays against it.
                prefix = "Selfplay/" if place is None else f"Selfplay/{seating.sides[1 - place].name}/"
                pools.append(SidePool(self.agent, seating.pool_of(side), side, place, prefix, settings, saved))
                on_error.callback(pools[-1].league.close)
            for pool in pools:
                if not self._saved or not pool.league.opponents:
                    self._add_learner(pool, pools)
            on_error.pop_all()
        return pools

    def _add_learner(self, pool: "SidePool", pools: "list[SidePool]") -> None:
        played = pools[-1 if pool is pools[0] else 0]  # that is where this side's learner has its rating
        added = pool.add_learner(f"{self.name_prefix}_{self.num_time_steps}_steps", played.league.learner)
        if added and self.verbose:
            self.logger.info("Saved the opponent %s", added.opponent_path)
