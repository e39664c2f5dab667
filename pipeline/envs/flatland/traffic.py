"""Where and when the trains would meet head-on if each took its shortest route without stopping."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import groupby

from flatland.envs.agent_utils import EnvAgent
from flatland.envs.rail_env import RailEnv

from pipeline.envs.flatland.network import Move, Network, Place, moves_of, place_of

MARGIN = 2  # steps: trains that miss each other by no more than this count as meeting


class Journey:
    """A train on a route that begins where it is. Times count steps from now."""

    def __init__(self, env: RailEnv, train: EnvAgent, route: list[Place]) -> None:
        self.train = train
        self.route = route
        self.moves = {move: index for index, move in enumerate(moves_of(route))}
        self.steps_per_cell = 1 / float(train.speed_counter.max_speed)
        self.start = train.malfunction_handler.malfunction_down_counter
        if train.current_configuration is None:  # no train is ready before step 1, and entering takes a step
            self.start = max(self.start, max(train.earliest_departure, 1) - env._elapsed_steps) + 1
        self.duration = self.time_at(len(route) - 1)
        self.spare_steps = env._max_episode_steps - env._elapsed_steps - self.duration

    def time_at(self, index: int) -> float:
        return self.start + index * self.steps_per_cell


@dataclass(frozen=True)
class Stretch:
    """Track that two journeys use in opposite directions, by the indices of its ends in each route."""

    ours: Journey
    first: int
    last: int
    theirs: Journey
    their_first: int
    their_last: int

    @property
    def wait(self) -> float:
        """The steps that our train must lose to let the other one leave the stretch first."""
        return self.theirs.time_at(self.their_last) + 1 - self.ours.time_at(self.first)

    def reversed(self) -> "Stretch":
        """Return the same stretch as the other train sees it."""
        return Stretch(self.theirs, self.their_first, self.their_last, self.ours, self.first, self.last)


def shortest_journeys(env: RailEnv, network: Network, without: Collection[int]) -> list[Journey]:
    """Return the journeys of the trains that can still arrive, but for those whose handles are in `without`."""
    trains = (train for train in env.agents if train.arrival_time is None and train.handle not in without)
    routes = ((train, network.route(train.handle, place_of(train))) for train in trains)
    return [Journey(env, train, route) for train, route in routes if route]


def shared_stretches(ours: Journey, theirs: Journey) -> Iterator[Stretch]:
    """Yield the stretches that two journeys use in opposite directions, at any time, in the order of our route."""
    opposed = [
        (index, theirs.moves[to, start]) for (start, to), index in ours.moves.items() if (to, start) in theirs.moves
    ]
    # Along one stretch, our index rises by one with each move, and theirs falls by one.
    for _, group in groupby(enumerate(opposed), key=lambda entry: (entry[1][0] - entry[0], sum(entry[1]))):
        pairs = [pair for _, pair in group]
        yield Stretch(ours, pairs[0][0], pairs[-1][0] + 1, theirs, pairs[-1][1], pairs[0][1] + 1)


def meetings(ours: Journey, others: list[Journey]) -> list[Stretch]:
    """Return the stretches in which our train would meet another head-on, the nearest first."""
    stretches = (stretch for theirs in others for stretch in shared_stretches(ours, theirs))
    met = (stretch for stretch in stretches if min(stretch.wait, stretch.reversed().wait) > -MARGIN)
    return sorted(met, key=lambda stretch: (stretch.first, stretch.theirs.time_at(stretch.their_first)))


def oncoming_times(others: list[Journey]) -> dict[Move, list[float]]:
    """Return, for each move, the times at which the other trains make it in the opposite direction."""
    times: dict[Move, list[float]] = {}
    for journey in others:
        for (start, to), index in journey.moves.items():
            times.setdefault((to, start), []).append(journey.time_at(index))
    return times
