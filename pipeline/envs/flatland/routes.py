"""An observation of whole routes: what a train would meet on each way to its target, and the time that it has."""

from collections.abc import Collection
from math import inf

import numpy as np
from flatland.envs.rail_env import RailEnv
from flatland.envs.step_utils.states import TrainState

from pipeline.envs.flatland import choices, traffic
from pipeline.envs.flatland.network import Cell, Move, Network, Place, place_of
from pipeline.envs.flatland.scales import closeness, squashed
from pipeline.envs.flatland.traffic import Journey, Stretch

OWN_FEATURES = 8
ROUTE_FEATURES = 8
CLEAR_FEATURES = 4
MEETING_FEATURES = 15
WAY_FEATURES = ROUTE_FEATURES + CLEAR_FEATURES + MEETING_FEATURES


class RouteFeatures:
    """Builds a train's observation: its own features, then those of the ways to its left, ahead and to its right.

    A way is the shortest route that begins with that move. Its size does not depend on the map or the trains.
    """

    size = OWN_FEATURES + 3 * WAY_FEATURES

    def __init__(self, env: RailEnv) -> None:
        self._env = env
        self._network: Network

    def reset(self) -> None:
        """Prepare for a new map. Call it whenever the environment has one."""
        self._network = Network(self._env)

    def observe(self, handles: Collection[int]) -> dict[int, np.ndarray]:
        if not handles:
            return {}
        stuck = choices.deadlocked(self._env)
        blocked = {place_of(self._env.agents[handle])[0] for handle in stuck}
        journeys = traffic.shortest_journeys(self._env, self._network, without=stuck)
        observations = {}
        for handle in handles:
            others = [journey for journey in journeys if journey.train.handle != handle]
            observations[handle] = _View(self._env, self._network, handle, others, blocked).features()
        return observations


class _View:
    """One train's view of the others at one step. `blocked` holds the cells of the deadlocked ones."""

    def __init__(self, env: RailEnv, network: Network, handle: int, others: list[Journey], blocked: set[Cell]) -> None:
        self._env = env
        self._network = network
        self._train = env.agents[handle]
        self._others = others
        self._blocked = blocked
        self._oncoming = traffic.oncoming_times(others)
        self._place = place_of(self._train)

    def features(self) -> np.ndarray:
        journeys = {}
        for way in self._network.ways[self._place]:
            route = self._network.route(self._train.handle, way)
            if route:
                action = choices.action_towards(self._network, self._place, way)
                journeys[action] = Journey(self._env, self._train, [self._place, *route])
        values = np.zeros(RouteFeatures.size, np.float32)
        if not journeys:
            return values
        best = min(journeys.values(), key=lambda journey: journey.duration)
        clear = {action: self._clear_journey(journey) for action, journey in journeys.items()}
        best_clear = min((journey.duration for journey in clear.values() if journey), default=inf)
        values[:OWN_FEATURES] = self._own(best)
        ways = values[OWN_FEATURES:].reshape(3, WAY_FEATURES)
        for action, journey in journeys.items():
            met = traffic.meetings(journey, self._others)
            ways[action - choices.LEFT] = [
                *self._route(journey, best, len(met)),
                *_clear_route(clear[action], best, best_clear),
                *(self._meeting(met[0]) if met else [0.0] * MEETING_FEATURES),
            ]
        return values

    def _own(self, best: Journey) -> list[float]:
        train = self._train
        passing = [
            journey.time_at(index)
            for journey in self._others
            for index, (cell, _) in enumerate(journey.route)
            if cell == self._place[0]
        ]
        return [
            float(train.state.is_on_map_state()),
            float(train.state == TrainState.STOPPED),
            1 / best.steps_per_cell,
            closeness(best.duration),
            squashed(train.latest_arrival - self._env._elapsed_steps - best.duration),
            *_time_left(best.spare_steps),
            closeness(min(passing, default=inf)),  # how soon a train that waits here is in another's way
        ]

    def _route(self, journey: Journey, best: Journey, meetings: int) -> list[float]:
        cells = [cell for cell, _ in journey.route]
        occupied = {place_of(other.train)[0] for other in self._others if other.train.current_configuration}
        return [
            1.0,  # this way leads to the target
            float(journey.duration == best.duration),
            squashed(journey.duration - best.duration),
            *_time_left(journey.spare_steps),
            float(not self._blocked.isdisjoint(cells)),
            closeness(next((index for index, cell in enumerate(cells[1:]) if cell in occupied), inf)),
            1 - 1 / (1 + meetings),
        ]

    def _clear_journey(self, journey: Journey) -> Journey | None:
        """Return the shortest journey that begins like this one and meets no train, if there is one in time."""

        def is_open(move: Move, made: int) -> bool:
            time = journey.time_at(made)
            reach = traffic.MARGIN * journey.steps_per_cell
            return move[1] not in self._blocked and all(abs(time - at) > reach for at in self._oncoming.get(move, ()))

        most = (journey.duration + journey.spare_steps - journey.start) / journey.steps_per_cell
        route = self._network.open_route(self._train.handle, journey.route[:2], is_open, most)
        return Journey(self._env, self._train, route) if route else None

    def _meeting(self, ours: Stretch) -> list[float]:
        theirs = ours.reversed()
        other = ours.theirs.train
        return [
            float(other.state.is_on_map_state()),
            float(other.state == TrainState.STOPPED),
            float(other.handle < self._train.handle),  # so that two trains in like positions can act differently
            *self._side(ours),
            *self._side(theirs),
        ]

    def _side(self, stretch: Stretch) -> list[float]:
        """Return what one of the two trains can do about a meeting: wait before the stretch, or turn off."""
        journey = stretch.ours
        is_inside = stretch.first == 0 and journey.train.current_configuration is not None
        # Our own first move is already chosen, so a switch here is no way out.
        begin = 1 if journey.train is self._train else 0
        halfway = (stretch.theirs.time_at(stretch.their_last) - journey.time_at(stretch.first)) / 2
        end = min(stretch.last, stretch.first + max(0, round(halfway / journey.steps_per_cell)))
        return [
            float(is_inside),
            float(journey.time_at(stretch.first) <= 1),
            closeness(journey.time_at(stretch.first)),
            closeness(stretch.wait),
            float(stretch.wait <= journey.spare_steps),
            float(self._can_turn_off(journey, journey.route[begin:end])),
        ]

    def _can_turn_off(self, journey: Journey, places: list[Place]) -> bool:
        """Return whether one of these places of a journey has another way on, by which it still arrives in time."""
        distances = self._network.distances[journey.train.handle]
        return any(
            (distances[way] + 1 - distances[place]) * journey.steps_per_cell <= journey.spare_steps
            for place in places
            if len(self._network.ways[place]) > 1
            for way in self._network.ways[place]
            if way not in journey.route
        )


def _clear_route(clear: Journey | None, best: Journey, best_clear: float) -> list[float]:
    if clear is None:
        return [0.0] * CLEAR_FEATURES
    return [
        1.0,
        float(clear.duration == best_clear),
        closeness(clear.duration - best.duration),
        squashed(clear.spare_steps),
    ]


def _time_left(spare_steps: float) -> list[float]:
    return [float(spare_steps >= 0), squashed(spare_steps)]
