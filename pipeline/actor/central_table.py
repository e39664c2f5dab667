"""Writing what central critics see. A game has one entry for each of its steps, which all of its agents' rows share."""

import numpy as np

from pipeline.actor.layout import CENTRAL
from pipeline.actor.role_writer import RoleWriter
from pipeline.envs.central import flattened
from pipeline.envs.games import GameEnvs
from pipeline.transport.ring import NOBODY, TABLE_ENTRY


class CentralTable:
    """The actor's end of a ring's `GameTable`.

    A rollout's first entries are those of the decisions that were left open by the rollout before, one per column.
    """

    def __init__(self, envs: GameEnvs, roles: list[RoleWriter]) -> None:
        self._envs = envs
        self._roles = roles
        self._readers = [role for role in roles if role.section.layout.table]
        self._rollouts = self._readers[0].section.table  # [rollouts, entries, games, ...]
        self._games = np.arange(len(envs.numbers))
        self._used = np.zeros(len(envs.numbers), np.int64)  # entries of this rollout

    def open_rollout(self, rollout: int) -> None:
        self._entries = self._rollouts[rollout % len(self._rollouts)]
        start = 0
        for role in self._readers:
            stop = start + role.columns.shape[1]
            self._entries[start:stop] = role.carry[CENTRAL][role.columns.T]
            role.decisions.open[TABLE_ENTRY][role.columns] = np.arange(start, stop)
            start = stop
        self._used[:] = start

    def close_rollout(self) -> None:
        for role in self._readers:
            entries = role.decisions.open[TABLE_ENTRY][role.columns]
            role.carry[CENTRAL][role.columns] = self._entries[entries, self._games[:, None]]

    def has_room(self) -> np.ndarray:
        return self._used < len(self._entries)

    def write(self, asking: list[int], acting: list[int]) -> None:
        """Add an entry for each game that is asking, after the roles have written their requests.

        The entry of a game in which nobody acts serves only that request, and is then used again.
        """
        if not asking:
            return
        assert self._envs.facts.central is not None
        entries = self._used[asking]
        if self._envs.facts.central.is_state:
            self._entries[entries, asking] = [self._envs.state(game) for game in asking]
        else:
            self._entries[entries, asking] = np.hstack([_latest_observations(role, asking) for role in self._roles])
        for role in self._readers:
            role.decisions.request[TABLE_ENTRY][role.columns[asking]] = entries[:, None]
        self._used[acting] += 1


def _latest_observations(role: RoleWriter, games: list[int]) -> np.ndarray:
    """Return the observations of a role's agents in some games, [games, size]. One that waits keeps its last."""
    columns = role.seated[games].ravel()
    decisions = role.decisions
    is_asking = role.section.network[columns] != NOBODY
    is_waiting = decisions.open["valid"][columns] & ~decisions.open["ended"][columns]
    leaves = [decisions.open[name][columns] for name in role.observation_fields]
    for leaf, name in zip(leaves, role.observation_fields, strict=True):
        leaf[is_asking] = decisions.request[name][columns[is_asking]]
    values = flattened(role.codec.observations.leaves, leaves)
    values[~(is_asking | is_waiting)] = 0
    return values.reshape(len(games), -1)
