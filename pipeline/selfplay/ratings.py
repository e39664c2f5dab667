"""One-on-one ratings, by openskill's Plackett-Luce model."""

from openskill.models import PlackettLuce

from pipeline.selfplay.players import Player

_MODEL = PlackettLuce()
_RANKS = {1: (0, 1), 0: (0, 0), -1: (1, 0)}  # the two players' places, by outcome; the lower is better


def rate(first: Player, second: Player, outcome: int) -> None:
    """Update both players' ratings after a game. `outcome` is the first player's."""
    teams = [[_MODEL.rating(player.mu, player.sigma)] for player in (first, second)]
    rated = _MODEL.rate(teams, ranks=list(_RANKS[outcome]))
    for player, (rating,) in zip((first, second), rated, strict=True):
        player.mu = rating.mu
        player.sigma = rating.sigma
