"""One role's part in writing a group of games: its requests to the predictor, and the actions that come back."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pipeline.actor.decisions import Decisions
from pipeline.envs.faults import Fault
from pipeline.envs.games import RoleCodec
from pipeline.envs.seeding import AgentRandomness, fresh_seed
from pipeline.models.layout import observation_fields
from pipeline.transport.ring import NOBODY, Section


class Query(NamedTuple):
    """One agent's part of a request."""

    game: int  # its place in the group
    name: Any
    column: int
    observation: Any
    mask: Any
    acts: bool  # false for a final observation, of which only the value is needed


class RoleWriter:
    """Owns one section of a ring."""

    def __init__(
        self, section: Section, codec: RoleCodec, decisions: Decisions, seed: int, reward_index: int | None
    ) -> None:
        self.section = section
        self.codec = codec
        self.decisions = decisions
        self.carry = decisions.carry
        self.columns = section.columns.by_env()  # [games, columns of one game]
        self.seated = np.zeros((len(self.columns), len(codec.facts.names)), np.int64)  # each agent's column
        self.queries: list[Query] = []  # for the next request
        self.actions: dict[int, Any] = {}  # by column, from the latest reply
        self.observation_fields = observation_fields(section.rows)
        self._reward_index = reward_index
        # The frozen columns sample from seeds of their own: one for each further run of as many columns as agents.
        self._seeds = [seed, *(fresh_seed(seed, run) for run in range(1, section.width // len(section.agents)))]
        self._randomness = [AgentRandomness(each, section.agents) for each in self._seeds]
        self._acting = np.zeros(section.width, bool)

    def seat(self, game: int, places: Sequence[int]) -> dict[Any, int]:
        """Put the agents into these places among a game's columns, and return their columns by name."""
        self.seated[game] = self.columns[game, places]
        return dict(zip(self.codec.facts.names, self.seated[game].tolist(), strict=True))

    def has_room(self) -> np.ndarray:
        """Return whether each game's columns can all take another row, [games] bool."""
        return self.decisions.filled[self.columns].max(axis=1) < self.section.layout.steps

    def sampling(self, column: int) -> tuple[int, int, int]:
        """Return the seed, the agent's number and the counter of a column's next draw."""
        run, place = divmod(column, len(self.section.agents))
        return self._seeds[run], self.section.agents[place], int(self.carry["decisions"][column])

    def write_request(self) -> None:
        """Write the queries into the request's row, and forget them."""
        section = self.section
        self._acting[:] = False
        section.network[:] = NOBODY
        if not self.queries:
            return
        games, names, own, observed, masks, acts = zip(*self.queries, strict=True)
        self.queries = []
        columns = np.array(own)
        self._acting[columns] = acts
        try:
            observations = self.codec.observe(observed, masks, self._acting[columns])
        except Fault as fault:
            raise Fault(games[fault.index], f"for {names[fault.index]}, {fault}") from None
        request = self.decisions.request
        for name, values in zip(self.observation_fields, observations.leaves, strict=True):
            request[name][columns] = values
        if observations.masks is not None:
            request["mask"][columns] = observations.masks
        counters = self.carry["decisions"].reshape(len(self._randomness), -1)
        size = request["noise"].shape[-1]
        request["noise"][:] = np.concatenate(
            [randomness.noise_at(own, size) for randomness, own in zip(self._randomness, counters, strict=True)]
        )
        section.network[columns] = self.carry["player"][columns]
        if self._reward_index is not None:
            section.state[columns, self._reward_index] = self.decisions.open["reward"][columns]
        section.state[self._acting & (self.carry["length"] == 0)] = 0

    def take_reply(self, games: list[int], version: int) -> None:
        """Record the predictions for the games that were playing, and decode their actions."""
        section = self.section
        # Where another network has had to stand in, it keeps the seat, and the game's result is its own.
        np.copyto(self.carry["player"], section.network, where=section.network != NOBODY)
        playing = np.zeros(section.width, bool)
        playing[self.columns[games]] = True
        self.decisions.take_predictions(playing, self._acting, version)
        (columns,) = self._acting.nonzero()
        self.actions = dict(
            zip(columns.tolist(), self.codec.actions.each(section.slots["action"][columns]), strict=True)
        )
