"""The learner and its opponents: who they are, and how they have done."""

import re
from dataclasses import dataclass

LEARNER_ID = "training_agent"
NAME = re.compile(r"\w[\w.-]{0,99}", re.ASCII)  # an id becomes part of a file's name
NAME_RULE = "up to 100 letters, digits and _.- that start with no dot or dash"
UNTRIED_LOSS_RATE = 0.5  # so that a newcomer is soon played


@dataclass(kw_only=True)
class Player:
    """A rating and a tally of games. The learner is one, with the default id."""

    opponent_id: str = LEARNER_ID
    mu: float = 25.0
    sigma: float = 25.0 / 3
    wins: int = 0
    draws: int = 0
    losses: int = 0

    def count(self, outcome: int) -> None:
        """Add a game to the tally: 1 is a win, 0 a draw and -1 a loss."""
        if outcome > 0:
            self.wins += 1
        elif outcome < 0:
            self.losses += 1
        else:
            self.draws += 1


@dataclass(kw_only=True)
class Opponent(Player):
    """A player whose weights are in the pool."""

    number: int  # its id in the actors and predictors; a pool never uses one twice
    opponent_path: str
    opponent_type: str
    is_guest: bool = False  # added over HTTP
    joined: int = 0  # the run's steps when it joined
    left: int | None = None  # the run's steps when it left, or None for a member
    learner_loss_rate: float = UNTRIED_LOSS_RATE  # the share of their recent games that the learner lost
