"""One-on-one ratings, by openskill's Plackett-Luce model."""

from openskill.models import PlackettLuce

from pipeline.selfplay.players import Player

_MODEL = PlackettLuce()


def rate(first: Player, second: Player, outcome: int) -> None:
    """`outcome` is the first player's."""
    teams = [[_MODEL.rating(player.mu, player.sigma)] for player in (first, second)]
    rated = _MODEL.rate(teams, ranks=[int(outcome < 0), int(outcome > 0)])
    for player, (rating,) in zip((first, second), rated, strict=True):
        player.mu, player.sigma = rating.mu, rating.sigma
