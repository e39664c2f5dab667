import pytest

from pipeline.selfplay.players import Player
from pipeline.selfplay.ratings import rate


def test_a_draw_between_equals_moves_neither_rating():
    first = Player()
    second = Player()
    for _ in range(100):
        rate(first, second, 0)
    assert [first.mu, second.mu] == pytest.approx([25, 25])
