"""All that the report knows of self-play: its folder, its metrics and charts, and the standings of its pools."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from pipeline.report.chart_spec import ChartSpec
from pipeline.selfplay.players import LEARNER_ID, Opponent, Player

FOLDER = "selfplay"
METRIC_PREFIX = "Selfplay/"
_POOL_INDEX = "pool.json"
_CHARTS = [
    ChartSpec("The learner's rating", "rating", "Rating"),
    ChartSpec("Wins against the pool", "win_rate", "Share of games", from_zero=True),
    ChartSpec("Losses against the pool", "loss_rate", "Share of games", from_zero=True),
]


class Standing(NamedTuple):
    """One player's row in the table of a pool."""

    name: str
    is_learner: bool
    mu: float
    sigma: float
    wins: int
    draws: int
    losses: int


def side_of(metric: str) -> str:
    """Return the side whose learner a metric of self-play measures. It is empty where both sides share one pool."""
    return metric.removeprefix(METRIC_PREFIX).rpartition("/")[0]


def charts_for(metrics: Iterable[str]) -> list[ChartSpec]:
    """Return the charts of each side that is among these metrics."""
    sides = sorted({side_of(metric) for metric in metrics if metric.startswith(METRIC_PREFIX)})
    return [
        chart._replace(title=f"{chart.title}: {side}", metric=f"{METRIC_PREFIX}{side}/{chart.metric}")
        if side
        else chart._replace(metric=METRIC_PREFIX + chart.metric)
        for side in sides
        for chart in _CHARTS
    ]


def pool_indexes(run: Path) -> dict[str, Path]:
    """Return the index of each pool, by the side whose earlier weights it holds. A shared pool's side is empty."""
    own = {unquote(index.parent.name): index for index in sorted((run / FOLDER).glob(f"*/{_POOL_INDEX}"))}
    return own or {"": run / FOLDER / _POOL_INDEX}


def read_standings(index: Path) -> list[Standing]:
    """Return the standings of the learner and of the opponents that are still in the pool, the strongest first."""
    if not index.exists():
        return []
    stored = json.loads(index.read_bytes())["standings"]
    if not stored:
        return []
    players = [Player(**stored["learner"])]
    players += [Opponent(**fields) for fields in stored["opponents"] if fields["left"] is None]
    return [_standing_of(player) for player in sorted(players, key=lambda player: player.mu, reverse=True)]


def _standing_of(player: Player) -> Standing:
    return Standing(
        name=player.opponent_id,
        is_learner=player.opponent_id == LEARNER_ID,
        mu=player.mu,
        sigma=player.sigma,
        wins=player.wins,
        draws=player.draws,
        losses=player.losses,
    )
