"""The seating of self-play: in each game the learner takes one seat, and an opponent from the pool the other."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from pipeline.actor.seating import Seating
from pipeline.envs.game import learners_seat
from pipeline.envs.probe import EnvFacts
from pipeline.errors import ConfigError
from pipeline.transport.blocks import Layout
from pipeline.transport.ring import Ring

T = TypeVar("T")

_LINE_UP = 12  # places, which any number of opponents up to four can share equally
_LEARNER = 0  # the number of its network; an opponent's is its number in the pool
_LONG = np.dtype(np.int64)


@dataclass(frozen=True)
class SelfplaySeating(Seating):
    """Each new game draws its opponent from a line-up, which the learner's process writes into the rings."""

    pool: Path

    def adapt(self, facts: EnvFacts, env_name: str) -> EnvFacts:
        if len(facts.names) != 2:
            raise ConfigError(
                f"Self-play needs a PettingZoo game of two players, and {env_name} has {len(facts.names) or 1}. "
                "Use one, such as env=tictactoe, or leave the selfplay callback out."
            )
        return replace(facts, frozen_seats=1)

    def episode_fields(self) -> Layout:
        return {"episode_opponents": ((), _LONG), "episode_outcomes": ((), _LONG)}

    def shared_fields(self) -> Layout:
        return {"line_up": ((_LINE_UP,), _LONG)}

    def checkpoint_fields(self) -> dict[str, Any]:
        return {"selfplay": True}

    def in_seat_order(self, per_column: list[T], episode_seed: int) -> list[T]:
        return per_column[::-1] if learners_seat(episode_seed) == 1 else per_column

    def draw_players(self, ring: Ring, columns: list[int], episode_seed: int) -> dict[int, int]:
        # The seed's last bit has chosen the seat.
        return {columns[1]: int(ring.shared["line_up"][episode_seed // 2 % _LINE_UP])}

    def describe_episode(
        self, name: Any, info: Mapping[Any, Any], columns: Mapping[Any, int], carry: Mapping[str, np.ndarray]
    ) -> dict[str, Any]:
        own = columns[name]
        (other,) = set(columns.values()) - {own}
        lead = carry["total"][own] - carry["total"][other]
        return {"episode_opponents": carry["player"][other], "episode_outcomes": _outcome(name, info, lead)}

    def frozen_networks(self, build: Callable[[], Any]) -> Callable[[int], Any]:
        from pipeline.selfplay.networks import OpponentNetworks  # it imports torch

        return OpponentNetworks(self.pool, build).find


def _outcome(name: Any, info: Mapping[Any, Any], lead: float) -> int:
    """Return 1 for a win, 0 for a draw and -1 for a loss."""
    if "winners" not in info or "losers" not in info:
        return int(np.sign(lead))
    # OpenRL's games name their winners and losers. In a draw, both players have won.
    if name in info["losers"]:
        return -1
    return 1 if len(info["losers"]) > 0 else 0


def write_line_up(numbers: Sequence[int], rings: list[Ring]) -> None:
    for ring in _with_line_up(rings):
        ring.shared["line_up"][:] = np.resize(numbers, _LINE_UP)


def opponents_in_play(rings: list[Ring]) -> set[int]:
    """Return the opponents that are in the line-up, or in a game under way."""
    rings = _with_line_up(rings)
    numbers = {number for ring in rings for number in ring.shared["line_up"].tolist()}
    numbers |= {number for ring in rings for number in ring.carried["player"][-1].tolist()}
    return numbers - {_LEARNER}


def _with_line_up(rings: list[Ring]) -> list[Ring]:
    return [ring for ring in rings if "line_up" in ring.shared]
