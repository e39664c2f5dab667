"""The players that the figures of tic-tac-toe and Connect Four are measured against."""

from functools import partial
from random import Random

from tools.scoring import connect_four
from tools.scoring.tictactoe import after, best_moves, legal_moves, make_game, moves_of, play, value

EMPTY = (0,) * 9


class Scripted:
    """Has a policy's `act`."""

    def __init__(self, moves):
        self.moves = moves

    def act(self, observation, state):
        planes = observation["observation"].reshape(9, 2)
        return self.moves(tuple((planes[:, 0] - planes[:, 1]).tolist()))[0], 0.0, None


def test_minimax_knows_the_theory():
    assert value(EMPTY) == 0 and best_moves(EMPTY) == list(range(9))
    assert best_moves(after(EMPTY, 0)) == [4] and best_moves(after(EMPTY, 4)) == [0, 2, 6, 8]


def test_in_the_real_game_minimax_draws_with_itself_and_beats_a_careless_player():
    game, random = make_game(), Random(0)
    outcomes = [
        {play(game, Scripted(moves), number % 2, partial(moves_of, best_moves), random) for number in range(20)}
        for moves in (best_moves, legal_moves)
    ]
    assert outcomes[0] == {0} and -1 in outcomes[1] and 1 not in outcomes[1]


def connect_four_after(*columns):
    game = connect_four.make_game()
    game.reset()
    for column in columns:
        game.step(column)
    return game.last()[0]


def test_a_search_of_four_plies_wins_blocks_and_foresees_a_double_threat():
    assert connect_four.best_moves(connect_four_after(0, 6, 0, 6, 0, 6), plies=4) == [0]
    assert connect_four.best_moves(connect_four_after(0, 6, 0, 5, 0), plies=4) == [0]
    assert connect_four.best_moves(connect_four_after(2, 2, 3), plies=4) == [1, 4]
    assert connect_four.best_moves(connect_four_after(2, 2, 3), plies=2) == list(range(7))
    assert connect_four.best_moves(connect_four_after(*[3] * 6), plies=0) == [0, 1, 2, 4, 5, 6]
