"""The learner and its opponents: who they are, and how they have done."""

import re
from dataclasses import dataclass

LEARNER_ID = "training_agent"
NAME = re.compile(r"\w[\w.-]{0,99}", re.ASCII)  # an id becomes part of a file's name
NAME_RULE = "up to 100 letters, digits and _.- that start with no dot or dash"
UNTRIED_LOSS_RATE = 0.5  # so that a newcomer is soon played


@dataclass(kw_only=True)
class Player:
    opponent_id: str = LEARNER_ID
    mu: float = 25.0
    sigma: float = 25.0 / 3
    wins: int = 0
    draws: int = 0
    losses: int = 0

    def count(self, outcome: int) -> None:
        """1 is a win, 0 a draw and -1 a loss."""
        self.wins += outcome > 0
        self.draws += outcome == 0
        self.losses += outcome < 0


@dataclass(kw_only=True)
class Opponent(Player):
    number: int  # what the data path knows it by; never used twice in a pool
    opponent_path: str
    opponent_type: str
    is_guest: bool = False  # added over HTTP
    joined: int = 0  # the run's steps then
    left: int | None = None
    learner_loss_rate: float = UNTRIED_LOSS_RATE  # in their recent games
