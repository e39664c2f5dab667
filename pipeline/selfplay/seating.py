"""The seating of self-play: in each game the learner takes one side, and an opponent from a pool the other."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any
from urllib.parse import quote

import numpy as np

from pipeline.actor.seating import Seating
from pipeline.config.roles import role_settings
from pipeline.config.schema import Config
from pipeline.envs.game import learners_seat
from pipeline.envs.probe import EnvFacts
from pipeline.errors import ConfigError
from pipeline.selfplay.sides import Side, find_sides
from pipeline.transport.blocks import Layout
from pipeline.transport.ring import NOBODY, Ring

_PLACES = 12  # in a line-up, which any number of opponents up to four can share equally
_LINE_UPS = "line_up0", "line_up1"  # by the side that they play
_LEARNER = 0  # the number of its network; an opponent's is its number in the pool
_LONG = np.dtype(np.int64)


class SelfplaySeating(Seating):
    """Each new game draws its opponent from a line-up, which the learner's process writes into the rings."""

    sides: tuple[Side, Side]  # `adapt` finds them

    def __init__(self, folder: Path, teams: Mapping[str, Any] | None = None) -> None:
        self._folder = folder
        self._teams = teams

    @property
    def has_one_pool(self) -> bool:
        """Whether the same policies play both sides."""
        return self.sides[0].roles == self.sides[1].roles

    def pool_of(self, side: Side) -> Path:
        """Return the folder that holds a side's earlier weights."""
        return self._folder if self.has_one_pool else self._folder / quote(side.name, safe="").replace(".", "%2E")

    def adapt(self, facts: EnvFacts, env_name: str) -> EnvFacts:
        self.sides = find_sides(facts, self._teams, env_name)
        roles = []
        for role in facts.by_role:
            seats = max(len(set(role.names) & set(side.agents)) for side in self.sides)
            roles.append(replace(role, learner_seats=seats, frozen_seats=seats))
        return replace(facts, roles=tuple(roles)) if facts.roles else roles[0]

    def require_trainable(self, config: Config) -> None:
        for side in self.sides:
            if all(role_settings(config, role).frozen for role in side.roles):
                raise ConfigError(
                    f"Every role of the side {side.name} is frozen, so half of the games of self-play would train "
                    "nothing. Leave the selfplay callback out to train against that side, or unfreeze it."
                )

    def episode_fields(self) -> Layout:
        return {"episode_opponents": ((), _LONG), "episode_outcomes": ((), _LONG)}

    def game_fields(self) -> Layout:
        return {"earlier_total": ((), np.dtype(np.float64))}  # the returns of the column's episodes that have ended

    def shared_fields(self) -> Layout:
        return dict.fromkeys(_LINE_UPS, ((_PLACES,), _LONG))

    def checkpoint_fields(self) -> dict[str, Any]:
        return {"selfplay": True}

    def places(self, role: EnvFacts, episode_seed: int) -> list[int]:
        learners = self.sides[learners_seat(episode_seed)].agents
        trained = iter(range(role.trained_seats))
        frozen = iter(range(role.trained_seats, role.trained_seats + role.frozen_seats))
        return [next(trained if name in learners else frozen) for name in role.names]

    def draw_opponent(self, shared: Mapping[str, np.ndarray], episode_seed: int) -> int:
        # The seed's last bit has chosen the side.
        return int(shared[_LINE_UPS[1 - learners_seat(episode_seed)]][episode_seed // 2 % _PLACES])

    def describe_endings(
        self, ended: Collection[Any], infos: Mapping[Any, Any], seats: Mapping[Any, tuple[Any, int]]
    ) -> dict[Any, dict[str, Any]]:
        """Give a game's result to the last of the learner's agents to end. Each side scores its agents' mean."""
        ours = {
            name: (role.carry, column) for name, (role, column) in seats.items() if column < len(role.section.agents)
        }
        theirs = [(role.carry, column) for name, (role, column) in seats.items() if name not in ours]
        playing = [name for name, (carry, column) in ours.items() if carry["length"][column]]
        described = {name: {"episode_opponents": NOBODY, "episode_outcomes": 0} for name in ended}
        if playing and all(name in ended for name in playing):
            last = playing[-1]
            lead = _mean_return(ours.values()) - _mean_return(theirs)
            # The learner's own network has the lowest number, and stands in for an opponent that cannot be loaded.
            described[last]["episode_opponents"] = min(carry["player"][column] for carry, column in theirs)
            described[last]["episode_outcomes"] = _outcome(last, infos.get(last) or {}, lead)
            for carry, column in (*ours.values(), *theirs):  # an environment may play another game without a reset
                carry["earlier_total"][column] = -carry["total"][column]
        for role, column in map(seats.__getitem__, ended):
            role.carry["earlier_total"][column] += role.carry["total"][column]
        return described

    def frozen_networks(self, role: str | None, build: Callable[[], Any]) -> Callable[[int], Any]:
        from pipeline.selfplay.networks import OpponentNetworks  # it imports torch

        side = next(side for side in self.sides if role in side.roles)
        return OpponentNetworks(self.pool_of(side), role, build).find


def _mean_return(seats: Collection[tuple[Mapping[str, np.ndarray], int]]) -> float:
    return fmean(carry["earlier_total"][column] + carry["total"][column] for carry, column in seats)


def _outcome(name: Any, info: Mapping[Any, Any], lead: float) -> int:
    """Return 1 for a win, 0 for a draw and -1 for a loss."""
    if "winners" not in info or "losers" not in info:
        return int(np.sign(lead))
    # OpenRL's games name their winners and losers. In a draw, both players have won.
    if name in info["losers"]:
        return -1
    return 1 if len(info["losers"]) > 0 else 0


def line_ups(numbers: Sequence[int], side: int | None) -> dict[str, np.ndarray]:
    """Return the shared arrays that make these opponents play one side, or with None both."""
    return {name: np.resize(numbers, _PLACES) for own, name in enumerate(_LINE_UPS) if side in (None, own)}


def opponents_in_play(rings: list[Ring]) -> set[int]:
    """Return the opponents of any pool that are in a line-up, or in a game under way."""
    rings = [ring for ring in rings if ring.shared]
    numbers = {number for ring in rings for line_up in ring.shared.values() for number in line_up[-1].tolist()}
    numbers |= {number for ring in rings for each in ring.sections for number in each.carried["player"][-1].tolist()}
    return numbers - {_LEARNER, NOBODY}
