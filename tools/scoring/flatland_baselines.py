"""Fixed policies for Flatland. Each is built from the `RailEnv` at an episode's start, and called for each decision."""

from typing import Any

import numpy as np

from pipeline.envs.flatland.choices import FORWARD, LEFT, RIGHT, STOP, action_towards
from pipeline.envs.flatland.network import Network, Place, moves_of, place_of

Observation = dict[str, np.ndarray]


def _allowed_moves(observation: Observation) -> list[int]:
    return [action for action in (FORWARD, LEFT, RIGHT) if observation["action_mask"][action]]


class RandomActions:
    """Takes any allowed action."""

    def __init__(self, env: Any) -> None:
        self._rng = np.random.default_rng(env.random_seed)

    def __call__(self, handle: int, observation: Observation) -> int:
        return int(self._rng.choice([*_allowed_moves(observation), STOP]))


class ShortestPath:
    """Takes the move that leads nearest to the target, blind to other trains. Of equal moves, forward comes first."""

    def __init__(self, env: Any) -> None:
        self._env = env
        self._network = Network(env)

    def __call__(self, handle: int, observation: Observation) -> int:
        network = self._network
        place = place_of(self._env.agents[handle])
        distances = {action_towards(network, place, way): network.distances[handle][way] for way in network.ways[place]}
        return min(_allowed_moves(observation), key=distances.__getitem__)


class ReservedRoutes:
    """Avoids deadlocks: a train departs only on a route that runs against no other train's remaining route.

    It takes the shortest such route, and keeps to it. It waits while there is none that arrives within the time limit.
    """

    def __init__(self, env: Any) -> None:
        self._env = env
        self._network = Network(env)
        self._routes: dict[int, list[Place]] = {}

    def __call__(self, handle: int, observation: Observation) -> int:
        if handle not in self._routes:
            route = self._free_route(handle)
            if not route:
                return STOP
            self._routes[handle] = route
        here, way, *_ = self._remaining(handle)
        return action_towards(self._network, here, way)

    def _remaining(self, handle: int) -> list[Place]:
        train = self._env.agents[handle]
        route = self._routes[handle]
        return [] if train.arrival_time is not None else route[route.index(place_of(train)) :]

    def _free_route(self, handle: int) -> list[Place]:
        env = self._env
        train = env.agents[handle]
        against = {(to, start) for other in self._routes for start, to in moves_of(self._remaining(other))}
        most_moves = (env._max_episode_steps - env._elapsed_steps - 1) * train.speed_counter.max_speed
        return self._network.open_route(handle, [place_of(train)], lambda move, _: move not in against, most_moves)


def always_forward(handle: int, observation: Observation) -> int:
    """Go forward, or left where a switch has no way forward."""
    return _allowed_moves(observation)[0]
