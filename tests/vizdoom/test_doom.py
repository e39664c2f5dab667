import sys
from contextlib import closing
from itertools import count
from pathlib import Path

import numpy as np
import psutil
import pytest

from pipeline import ConfigError
from pipeline.config.compose import compose
from pipeline.envs.vizdoom import make

vizdoom = pytest.importorskip("vizdoom")


@pytest.fixture(scope="module")
def maze():
    with closing(make(render_mode="rgb_array")) as env:
        yield env


@pytest.fixture(scope="module")
def basic():
    with closing(make("basic", frame_skip=7)) as env:  # which does not divide its 300 tics
        yield env


def wander(env, seed, steps):
    """The observation and reward of each step of a random walk."""
    chance, rows = np.random.default_rng(seed), [(env.reset(seed=seed)[0], 0.0)]
    for _ in range(steps):
        observation, reward, terminated, truncated, _ = env.step(chance.integers(env.action_space.n))
        rows.append((observation, reward))
        if terminated or truncated:
            break
    return rows


def hold(env, button, steps):
    return [env.step(env.unwrapped.get_action_meanings().index(button)) for _ in range(steps)]


def test_observations_fit_their_space(maze):
    shapes = {key: space.shape for key, space in maze.observation_space.items()}
    assert shapes == {"rgb": (60, 80, 3), "velocity": (6,), "depth": (4, 16)}
    assert all(observation in maze.observation_space for observation, _ in wander(maze, 0, 10))


def test_the_picture_is_the_rendered_frame_halved(maze):
    observation, _ = wander(maze, 0, 3)[-1]
    assert np.array_equal(observation["rgb"], maze.render().reshape(60, 2, 80, 2, 3).mean((1, 3)).astype(np.uint8))


@pytest.mark.parametrize("name", ["maze", "basic"])
def test_the_bins_spread_the_depths(name, request):
    env = request.getfixturevalue(name)
    labels = np.array([observation["depth"] for seed in range(10) for observation, _ in wander(env, seed, 60)])
    shares = np.bincount(labels.ravel(), minlength=8) / labels.size
    assert len(shares) == 8
    assert shares.min() > 0.005
    assert shares.max() < 0.35


@pytest.mark.parametrize(
    ("button", "axis", "sign"), [("move_forward", 0, 1), ("move_right", 1, -1), ("turn_left", 4, 1)]
)
def test_velocity_is_in_the_players_own_frame(maze, button, axis, sign):
    for seed in range(3):  # each faces another way
        assert not maze.reset(seed=seed)[0]["velocity"].any()
        velocity = hold(maze, button, 1)[0][0]["velocity"]
        assert sign * velocity[axis] > 1
        assert np.abs(np.delete(velocity, axis)).max() < 0.05


def test_a_full_turn_has_no_jump_in_its_rate(maze):
    maze.reset(seed=0)
    assert all(1 < observation["velocity"][4] < 4 for observation, *_ in hold(maze, "turn_left", 30))


@pytest.mark.parametrize("name", ["maze", "basic"])
def test_an_episode_follows_from_its_seed_whatever_came_before(name, request):
    env = request.getfixturevalue(name)
    forwards = [wander(env, seed, 12) for seed in range(16)]
    backwards = [wander(env, seed, 12) for seed in reversed(range(16))]
    np.testing.assert_equal(forwards, backwards[::-1])
    assert len({rows[0][0]["rgb"].tobytes() for rows in forwards}) > 8


def test_a_time_out_is_a_truncation_with_an_observation_of_its_own(basic):
    basic.reset(seed=0)
    steps = hold(basic, "move_left", 42) + hold(basic, "move_right", 1)
    observations, rewards, terminations, truncations, _ = zip(*steps, strict=True)
    assert (sum(rewards), any(terminations), truncations.index(True)) == (-300, False, 42)
    assert observations[-1]["velocity"][1] < 0
    assert not np.array_equal(observations[-1]["rgb"], observations[-2]["rgb"])


def test_a_kill_terminates_with_the_scenarios_own_reward(basic):
    for seed in count():  # until the monster stands straight ahead
        basic.reset(seed=seed)
        _, reward, terminated, truncated, _ = hold(basic, "attack", 1)[0]
        if terminated:
            break
        assert seed < 100
    assert 90 < reward <= 101
    assert not truncated


def test_a_scenario_of_ones_own_runs_and_leaves_nothing(tmp_path):
    (tmp_path / "my maps").mkdir()
    (tmp_path / "my maps/room.wad").write_bytes(Path(vizdoom.scenarios_path, "basic.wad").read_bytes())
    (tmp_path / "my maps/room.cfg").write_text(
        "doom_scenario_path = room.wad\nliving_reward = 2\navailable_buttons = { TURN_LEFT_RIGHT_DELTA TURN_LEFT }\n"
    )
    before = set(tmp_path.rglob("*")), psutil.Process().children(), psutil.Process().num_fds()
    with closing(make("my maps/room.cfg")) as env:
        assert env.action_space.n == 1
        assert wander(env, 0, 1)[1][1] == 8
    env.close()
    assert (set(tmp_path.rglob("*")), psutil.Process().children(), psutil.Process().num_fds()) == before


def test_a_game_whose_maps_are_in_episodes_starts():
    with closing(make("freedoom1")) as env:
        assert len(wander(env, 0, 2)) == 3


@pytest.mark.parametrize(
    ("kwargs", "message"),
    [
        ({"scenario": "my_way_hom"}, "Did you mean my_way_home.*health_gathering"),
        ({"scenario": "absent.cfg"}, "scenario=absent.cfg is not a scenario"),
        ({"scenario": "doom2"}, "needs doom2.wad"),
        ({"scenario": "multi_duel"}, "single player"),
        ({"frame_skip": 0}, "env.kwargs.frame_skip=0"),
        ({"depth_edges": [5, 5]}, "env.kwargs.depth_edges"),
        ({"render_mode": "human"}, "Use rgb_array"),
    ],
)
def test_a_bad_setting_is_refused_by_name(kwargs, message):
    before = psutil.Process().children()
    with pytest.raises(ConfigError, match=message):
        make(**kwargs)
    assert psutil.Process().children() == before


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "vizdoom", None)
    with pytest.raises(ConfigError, match=r"pip install '\.\[vizdoom\]'"):
        make()


@pytest.mark.parametrize("plus", ["", "+"])
def test_the_scenario_is_picked_with_or_without_a_plus(plus):
    config, _ = compose(["env=vizdoom", f"{plus}env.kwargs.scenario=basic"])
    assert config.env.kwargs["scenario"] == "basic"
    assert "depth" in config.model.auxiliary


@pytest.mark.parametrize("model", ["feedforward", "lstm"])
def test_depth_is_no_input_under_any_model(model):
    assert compose(["env=vizdoom", f"model={model}"])[0].model.targets == ["depth"]
