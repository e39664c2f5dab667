"""How a run's greedy policy does at Connect Four against a random player and against a search of four plies."""

import functools
from pathlib import Path
from random import Random
from typing import Any

from pettingzoo.classic.connect_four.connect_four import env as make_game

import pipeline

from .board_games import play

_GAMES = 500  # against each rival, half of them in each seat
_PLIES = 4
_ROWS = 6
_COLUMNS = 7
_HEIGHT = _ROWS + 1  # bits of a column. The last stays empty, so that no line runs on into the next column


def judge(run: Path) -> dict[str, float]:
    policy = pipeline.load_policy(run)
    game = make_game()
    figures = {}
    for name, plies in (("the search", _PLIES), ("random", 0)):
        random = Random(0)
        rival = functools.partial(best_moves, plies=plies)
        outcomes = [play(game, policy, number % 2, rival, random) for number in range(_GAMES)]
        figures[f"wins against {name}"] = outcomes.count(1) / _GAMES
        figures[f"losses against {name}"] = outcomes.count(-1) / _GAMES
    return figures


def best_moves(observation: Any, plies: int) -> list[int]:
    """Return the moves with the best outcome that so many plies can force. A quicker win is a better one."""
    own, other = (
        sum(1 << (_HEIGHT * int(column) + _ROWS - 1 - int(row)) for row, column in zip(*plane.nonzero(), strict=True))
        for plane in observation["observation"].transpose(2, 0, 1)
    )
    values = {column: _value_of(own | piece, other, plies) for column, piece in _moves(own | other).items()}
    return [column for column, value in values.items() if value == max(values.values())]


def _moves(pieces: int) -> dict[int, int]:
    """Return the bit of the next piece in each column that is not full."""
    heights = [(pieces >> (_HEIGHT * column) & (1 << _ROWS) - 1).bit_length() for column in range(_COLUMNS)]
    return {column: 1 << (_HEIGHT * column + height) for column, height in enumerate(heights) if height < _ROWS}


@functools.lru_cache(maxsize=2**18)
def _value_of(mover: int, other: int, plies: int) -> int:
    """Return the value of a position to the player who has just moved, in the first of so many plies."""
    if plies and _has_four(mover):
        return plies
    if plies <= 1:
        return 0
    return -max((_value_of(other | piece, mover, plies - 1) for piece in _moves(mover | other).values()), default=0)


def _has_four(pieces: int) -> bool:
    for step in (1, _HEIGHT - 1, _HEIGHT, _HEIGHT + 1):
        pairs = pieces & pieces >> step
        if pairs & pairs >> 2 * step:
            return True
    return False
