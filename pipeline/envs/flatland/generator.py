"""Flatland's sparse map generator, with a quicker search for broken cells. It makes the same maps."""

from typing import Any

from flatland.envs.rail_generators import SparseRailGen

from pipeline.envs.flatland.network import OFFSETS, Cell

_EVERY_HEADING = 0x1111  # repeats a set of exits for each of the four headings of a cell's 16 bits


class QuickSparseRailGen(SparseRailGen):  # type: ignore[misc]  # flatland-rl has no type information
    """Flatland checks every cell of every city with NumPy, which takes half of a reset. Few of them are broken."""

    def _fix_transitions(self, city_cells: Any, inter_city_lines: list[Cell], grid_map: Any, *rest: Any) -> None:
        tracks = {
            (row, column): bits for row, line in enumerate(grid_map.grid.tolist()) for column, bits in enumerate(line)
        }
        suspects = [
            cell
            for cell in [*city_cells, *inter_city_lines]
            if not (grid_map.transitions.is_valid(tracks[cell]) and _fits_neighbours(tracks, cell))
        ]
        super()._fix_transitions(suspects, [], grid_map, *rest)


def _fits_neighbours(tracks: dict[Cell, int], cell: Cell) -> bool:
    """Return whether every exit of a cell leads onto track. For an empty cell, return whether no track leads in."""
    for heading, (down, right) in enumerate(OFFSETS):
        neighbour = tracks.get((cell[0] + down, cell[1] + right), 0)
        if tracks[cell] & _EVERY_HEADING * (8 >> heading) and not neighbour & 0xF000 >> 4 * heading:
            return False
        if not tracks[cell] and neighbour & _EVERY_HEADING * (8 >> (heading + 2) % 4):
            return False
    return True
