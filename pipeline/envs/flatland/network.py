"""A map's tracks as plain tables, which are much quicker to walk than Flatland's own."""

import heapq
from collections.abc import Callable, Sequence
from itertools import pairwise
from math import inf

from flatland.envs.agent_utils import EnvAgent
from flatland.envs.rail_env import RailEnv

Cell = tuple[int, int]  # row and column
Place = tuple[Cell, int]  # a cell and a heading, which Flatland calls a configuration
Move = tuple[Cell, Cell]  # from a cell to its neighbour

OFFSETS = ((-1, 0), (0, 1), (1, 0), (0, -1))  # the change of row and column for north, east, south and west


def place_of(train: EnvAgent) -> Place:
    """Return where a train is, or where it will enter the map."""
    return train.current_configuration or train.initial_configuration


def moves_of(route: list[Place]) -> list[Move]:
    return list(pairwise(cell for cell, _ in route))


def ways_on(grid: Sequence[Sequence[int]]) -> dict[Place, list[Place]]:
    """Return the places that can follow each place. A cell has four bits for each heading, one for each exit."""
    ways: dict[Place, list[Place]] = {}
    for row, line in enumerate(grid):
        for column, bits in enumerate(line):
            for bit in range(16 if bits else 0):
                if bits & 0x8000 >> bit:
                    heading, leaving = divmod(bit, 4)
                    down, right = OFFSETS[leaving]
                    ways.setdefault(((row, column), heading), []).append(((row + down, column + right), leaving))
    return {place: [way for way in following if way in ways] for place, following in ways.items()}


class Network:
    """The tracks of the environment's current map, and each train's distances to its target."""

    def __init__(self, env: RailEnv) -> None:
        self.ways = ways_on(env.rail.grid.tolist())
        self.distances = [
            {(cell, heading): table.item(*cell, heading) for cell, heading in self.ways}
            for table in env.distance_map.get()
        ]

    def route(self, handle: int, start: Place) -> list[Place]:
        """Return a train's shortest route from `start` to its target, with both ends. It is empty if there is none."""
        distances = self.distances[handle]
        if distances[start] == inf:
            return []
        route = [start]
        while distances[route[-1]]:
            route.append(min(self.ways[route[-1]], key=distances.__getitem__))
        return route

    def open_route(
        self, handle: int, beginning: list[Place], is_open: Callable[[Move, int], bool], most_moves: float
    ) -> list[Place]:
        """Return a train's shortest route that has this beginning and only open moves. It is empty if there is none.

        `is_open` is given a move and the number of moves before it. The search is A*, and visits each place once.
        """
        if not all(is_open(move, made) for made, move in enumerate(moves_of(beginning))):
            return []
        distances = self.distances[handle]
        queue = [(len(beginning) - 1 + distances[beginning[-1]], distances[beginning[-1]], beginning)]
        visited = set()
        while queue:
            length, left, route = heapq.heappop(queue)
            if length > most_moves:
                break
            if left == 0:
                return route
            place = route[-1]
            if place not in visited:
                visited.add(place)
                for way in self.ways[place]:
                    if is_open((place[0], way[0]), len(route) - 1):
                        heapq.heappush(queue, (len(route) + distances[way], distances[way], [*route, way]))
        return []
