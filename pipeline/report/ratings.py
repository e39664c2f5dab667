"""All that the report knows of self-play: its folder, its metrics and charts, and the standings of its pool."""

import json
from pathlib import Path
from typing import NamedTuple

from pipeline.report.chart_spec import ChartSpec
from pipeline.selfplay.players import LEARNER_ID, Opponent, Player

FOLDER = "selfplay"
POOL_INDEX = Path(FOLDER, "pool.json")  # relative to the run folder
METRIC_PREFIX = "Selfplay/"
CHARTS = [
    ChartSpec("The learner's rating", "Selfplay/rating", "Rating"),
    ChartSpec("Wins against the pool", "Selfplay/win_rate", "Share of games", from_zero=True),
    ChartSpec("Losses against the pool", "Selfplay/loss_rate", "Share of games", from_zero=True),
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
