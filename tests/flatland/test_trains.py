"""The adapter by itself, against the `RailEnv` inside it."""

import pickle

import pytest

from pipeline.envs.flatland import make_flatland
from tests.flatland.driving import (
    BREAKDOWNS,
    FORWARD,
    LEFT,
    RIGHT,
    ROUTES,
    STOP,
    forward,
    needs_flatland,
    shortest,
    started,
    steps,
    story,
)

pytestmark = needs_flatland

HEAD_ON = 1  # a seed at which trains that always go forward meet
FORKED = 20  # one at which a lone train's shortest way has a switch that leads only left and right


def endings(game, choose):
    """Each train's last `terminated`, `truncated`, whether it had an observation, and info."""
    return {
        name: (terminated[name], truncated[name], name in observations, infos[name])
        for observations, _, terminated, truncated, infos in steps(game, choose)
        for name in infos
        if terminated[name] or truncated[name]
    }


@pytest.mark.parametrize("seed", range(3))
def test_a_lone_train_that_takes_the_branches_marked_shortest_arrives_as_soon_as_it_can(seed):
    game = started(seed, trains=1)
    (train,) = game.callback_env.agents
    cells = len(train.get_shortest_path(game.callback_env.distance_map))
    terminated, truncated, _, info = endings(game, shortest)["train_0"]
    assert (terminated, truncated, info["arrived"], info["is_success"]) == (True, False, 1, True)
    assert train.arrival_time == max(train.earliest_departure, 1) + cells


def test_a_slow_train_gets_through_a_switch_that_has_no_way_forward():
    game, masks = started(FORKED, trains=1, speeds=[0.5]), []

    def choose(observation):
        masks.append(observation["action_mask"])
        return shortest(observation)

    assert endings(game, choose)["train_0"][-1]["arrived"]
    assert not all(mask[FORWARD] for mask in masks)


def test_the_time_limit_truncates_a_train_and_gives_it_a_last_observation():
    ends = endings(started(0), lambda _: STOP)
    assert [(*flags, info["arrived"]) for *flags, info in ends.values()] == [(False, True, True, 0)] * 3


def test_deadlocked_trains_are_not_asked_again_and_end_as_terminated():
    from pipeline.envs.flatland.choices import deadlocked

    game, places = started(HEAD_ON), {}
    for outcome in steps(game, forward):
        for handle in deadlocked(game.callback_env):
            place = game.callback_env.agents[handle].current_configuration
            assert places.setdefault(f"train_{handle}", place) == place
            assert f"train_{handle}" not in outcome[0]
    _, rewards, terminated, _, infos = outcome
    assert len(places) >= 2
    assert all(terminated[name] and infos[name]["deadlocked"] and rewards[name] < 0 for name in places)


def test_a_train_is_asked_at_every_switch_and_may_take_each_way_by_one_action():
    game, asked, running = started(1, prediction_steps=10, routes=True, **BREAKDOWNS), 0, 0
    env = game.callback_env
    for observations, *_ in steps(game, forward):
        for name in game.agents:
            train = env.agents[game.possible_agents.index(name)]
            place = train.current_configuration or train.initial_configuration
            ways = sorted(env.rail.get_successor_configurations(place))
            running += 1
            if name in observations:
                asked += 1
                assert observations[name] in game.observation_space(name)
                allowed = [action for action in (LEFT, FORWARD, RIGHT) if observations[name]["action_mask"][action]]
                assert sorted(leads_to(env, place, action) for action in allowed) == ways
            elif len(ways) > 1 and train.current_configuration and train.speed_counter.max_speed == 1:
                assert train.malfunction_handler.in_malfunction or is_deadlocked(env, train)
    assert 0 < asked < running / 2


def leads_to(env, place, action):
    from flatland.envs.rail_env_action import RailEnvActions

    return env.rail.apply_action_independent(RailEnvActions.from_value(action), place)[0]


def is_deadlocked(env, train):
    from pipeline.envs.flatland.choices import deadlocked

    return train.handle in deadlocked(env)


@pytest.mark.parametrize("shaped", [True, False])
def test_the_rewards_are_flatlands_own_and_shaping_is_in_the_info(shaped):
    game = started(0, shaped=shaped)
    for _, rewards, _, _, infos in steps(game, forward):
        assert rewards == {name: game.callback_env.rewards_dict[game.possible_agents.index(name)] for name in rewards}
        assert all(("training_reward" in info) == shaped for info in infos.values())


def test_an_episode_with_breakdowns_follows_from_its_seed_whatever_came_before():
    used = started(1, **BREAKDOWNS)
    story(used, forward)
    used.reset(seed=2)
    assert story(used, forward) == story(started(2, **BREAKDOWNS), forward)
    assert any(train.malfunction_handler.num_malfunctions for train in used.callback_env.agents)


@pytest.mark.parametrize("settings", [{}, BREAKDOWNS, ROUTES | BREAKDOWNS])
def test_a_restored_state_goes_on_alike_and_the_next_reset_makes_a_new_map(settings):
    game, other = started(3, **settings), started(4, **settings)
    observations = next(seen for step, (seen, *_) in enumerate(steps(game, forward)) if step >= 20)
    other.restore_snapshot_state(pickle.loads(pickle.dumps(game.snapshot_state())))
    assert (other.callback_env.agent_positions >= 0).sum() == sum(map(bool, game.replay_checks().values())) > 0
    assert story(other, forward, observations) == story(game, forward, observations)
    other.reset(seed=5)
    assert story(other, forward) == story(started(5, **settings), forward)


def test_flatlands_caches_let_go_of_old_maps(monkeypatch):
    from pipeline.envs.flatland import railway

    monkeypatch.setattr(railway, "_MAPS_CACHED", 1)
    game, sizes = make_flatland(), set()
    for _ in range(2):
        game.reset(seed=0)
        sizes.add(game.callback_env.rail.get_transitions.cache_info().currsize)
    assert len(sizes) == 1
