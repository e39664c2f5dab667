"""Print how a run's policy does at tic-tac-toe against a random player and a perfect one, over both seats.

python -m tools.scoring.tictactoe RUN [RUN ...] [--games N] [--checkpoint STEPS]
"""

import argparse
import functools
import json
from collections import Counter
from collections.abc import Callable, Sequence
from random import Random
from typing import Any

from pettingzoo.classic.tictactoe.tictactoe import env as make_game

import pipeline

from .board_games import play

Board = tuple[int, ...]  # 1 for the marks of the player to move, -1 for the other's, and 0 where it is free
Opponent = Callable[[Board], Sequence[int]]  # returns the moves that the opponent draws from

_LINES = ((0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6))


def legal_moves(board: Board) -> list[int]:
    return [square for square, mark in enumerate(board) if not mark]


def after(board: Board, move: int) -> Board:
    """Return the board after `move`, as the other player sees it."""
    return tuple(-1 if square == move else -mark for square, mark in enumerate(board))


@functools.cache
def value(board: Board) -> int:
    """Return the outcome for the player to move, if both play perfectly."""
    if any(all(board[square] == -1 for square in line) for line in _LINES):
        return -1
    return max((-value(after(board, move)) for move in legal_moves(board)), default=0)


def best_moves(board: Board) -> list[int]:
    return [move for move in legal_moves(board) if -value(after(board, move)) == value(board)]


OPPONENTS: dict[str, Opponent] = {"random": legal_moves, "minimax": best_moves}


def moves_of(opponent: Opponent, observation: Any) -> Sequence[int]:
    planes = observation["observation"].reshape(9, 2)
    return opponent(tuple((planes[:, 0] - planes[:, 1]).tolist()))


def evaluate(policy: Any, games: int) -> dict[str, dict[str, int]]:
    """Return the policy's wins, draws and losses against each opponent."""
    game = make_game()
    scores = {}
    for name, opponent in OPPONENTS.items():
        random = Random(0)
        rival = functools.partial(moves_of, opponent)
        outcomes = Counter(play(game, policy, number % 2, rival, random) for number in range(games))
        scores[name] = {"wins": outcomes[1], "draws": outcomes[0], "losses": outcomes[-1]}
    game.close()
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", help="run folders or checkpoints")
    parser.add_argument("--games", type=int, default=1000, help="games against each opponent; the seats alternate")
    parser.add_argument("--checkpoint", default="last")
    arguments = parser.parse_args()
    for run in arguments.runs:
        policy = pipeline.load_policy(run, checkpoint=arguments.checkpoint)
        print(json.dumps({"run": run, **evaluate(policy, arguments.games)}))


if __name__ == "__main__":
    main()
