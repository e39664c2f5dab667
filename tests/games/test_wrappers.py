"""Games inside PettingZoo's own wrappers."""

import pytest

from tests.support.running import episodes_of, train_inline

pytest.importorskip("pettingzoo")

from pettingzoo.classic.tictactoe import tictactoe
from pettingzoo.utils.conversions import turn_based_aec_to_parallel
from pettingzoo.utils.wrappers import BaseParallelWrapper, MultiEpisodeEnv

from tests.games.worlds import Duel


def episodes(env, *overrides):
    result = train_inline(env, "total_steps=64", *overrides)
    return [(row["agent"], float(row["return"]), int(row["length"])) for row in episodes_of(result.run_dir)]


def test_a_turn_based_game_made_parallel_gives_the_episodes_of_the_game_itself():
    def parallel():
        return BaseParallelWrapper(turn_based_aec_to_parallel(tictactoe.env()))

    assert episodes(parallel, "deterministic=true") == episodes(tictactoe.env, "deterministic=true")


@pytest.mark.parametrize("truncates", [False, True])
def test_a_game_that_begins_again_by_itself_gives_an_episode_each_time(truncates):
    seeds = []

    class Noting(Duel):
        def reset(self, seed=None, options=None):
            seeds.append(seed)
            super().reset(seed=seed)

    played = episodes(lambda: MultiEpisodeEnv(Noting(truncates=truncates), 3))
    assert {length for *_, length in played} == {2}
    assert any(seed + 2 in seeds for seed in seeds)
