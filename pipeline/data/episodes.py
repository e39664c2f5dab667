"""The episodes that ended in a round."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self


@dataclass(frozen=True)
class Episodes:
    """Episodes that ended, oldest first. Each list has one entry per episode."""

    agents: list[int] = field(default_factory=list)
    returns: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    logs: dict[str, list[str]] = field(default_factory=dict)  # env.log_keys; "" where the info lacked one
    opponents: list[int] = field(default_factory=list)  # in self-play, their numbers; -1 if it did not decide a game
    outcomes: list[int] = field(default_factory=list)  # in self-play: 1, 0 or -1 for a win, a draw or a loss

    def __getitem__(self, name: str) -> Any:
        """Return a field by its name, as in a callback's `locals["episodes"]["returns"]`."""
        return vars(self)[name]

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(
            agents=[agent for part in parts for agent in part.agents],
            returns=[total for part in parts for total in part.returns],
            lengths=[length for part in parts for length in part.lengths],
            logs={key: [cell for part in parts for cell in part.logs[key]] for key in parts[0].logs},
            opponents=[opponent for part in parts for opponent in part.opponents],
            outcomes=[outcome for part in parts for outcome in part.outcomes],
        )
