import pytest
from gymnasium.vector import AutoresetMode

from pipeline.config.schema import EnvConfig
from pipeline.envs.recipe import Recipe
from pipeline.trajectories import Trajectory
from tests.support.running import episodes_of, train_inline
from tests.support.toys import Paid, vectorised


class Scenarios(Paid):
    """Its seed is the number of a scenario, which is what it pays. With no seed it pays -1."""

    def reset(self, *, seed=None, options=None):
        self.length = 1
        self.pay = -1 if seed is None else range(3)[seed]
        return super().reset(seed=seed)


def returns_of(result):
    return {float(row["return"]) for row in episodes_of(result.run_dir)}


def test_a_first_reset_that_fails_names_the_setting():
    with pytest.raises(IndexError, match=r"env\.seeds"):
        train_inline(Scenarios)


def test_seeds_can_be_bounded_and_recorded_episodes_still_replay():
    result = train_inline(Scenarios, "env.seeds=3", "total_steps=32", "snapshots.interval=1")
    assert returns_of(result) == {0, 1, 2}
    assert Trajectory.find(result.run_dir)[0].verify() is None


def test_seeds_can_be_turned_off():
    assert returns_of(train_inline(Scenarios, "env.seeds=0", "total_steps=16")) == {-1}


def test_each_member_of_a_vector_environment_gets_a_seed_within_the_bound():
    env = Recipe.from_config(EnvConfig(seeds=3), vectorised(Scenarios, AutoresetMode.NEXT_STEP)).build(0, 4)
    env.reset(seed=101)
    assert env.unwrapped.get_attr("pay") == (2, 0, 1, 2)


def test_a_games_seeds_can_be_bounded():
    pytest.importorskip("pettingzoo")
    from tests.games.worlds import Relay

    game = Recipe.from_config(EnvConfig(seeds=3), Relay).build(0)
    assert len({game.reset(seed=seed)[0]["acting"]["early"][2] for seed in range(9)}) == 3
