"""What the observation of routes foresees, against what then happens, and the baselines that use the same tables."""

import numpy as np
import pytest

from tests.flatland.driving import BREAKDOWNS, LEFT, ROUTES, STOP, forward, needs_flatland, started, steps

pytestmark = needs_flatland

HEAD_ON = 16  # a seed at which two trains on their shortest routes deadlock


def way(observation, action):
    """The features of one way: those of its shortest route, of its clear route, and of its first meeting."""
    from pipeline.envs.flatland.routes import CLEAR_FEATURES, OWN_FEATURES, ROUTE_FEATURES

    features = observation["observation"][OWN_FEATURES:].reshape(3, -1)[action - LEFT]
    return np.split(features, [ROUTE_FEATURES, ROUTE_FEATURES + CLEAR_FEATURES])


def played(game, name):
    from scoring.flatland import baselines, play

    return play(game, baselines()[name])


@pytest.mark.parametrize("speed", [1, 0.5])
def test_a_lone_train_arrives_at_the_time_of_its_journey(speed):
    from pipeline.envs.flatland.network import Network
    from pipeline.envs.flatland.traffic import shortest_journeys

    game = started(3, trains=1, speeds=[speed], **ROUTES)
    env = game.callback_env
    (journey,) = shortest_journeys(env, Network(env), without=())
    assert played(game, "shortest path") == {"arrived": 1, "deadlocked": 0, "normalised": 1}
    assert env.agents[0].arrival_time == journey.duration


def test_a_lone_train_meets_nothing_and_its_shortest_routes_are_clear():
    seen = [
        each for observations, *_ in steps(started(0, trains=1, **ROUTES), forward) for each in observations.values()
    ]
    assert seen
    for observation in seen:
        route, clear, meeting = way(observation, forward(observation))
        assert not meeting.any()
        assert (clear[0], clear[3]) == (route[3], route[4])  # whether it is in time, and the steps to spare


def test_trains_deadlock_in_the_stretch_in_which_they_were_foreseen_to_meet():
    from pipeline.envs.flatland.network import Network
    from pipeline.envs.flatland.traffic import meetings, shortest_journeys

    game = started(HEAD_ON, trains=2, **ROUTES)
    env = game.callback_env
    ours, theirs = shortest_journeys(env, Network(env), without=())
    stretch = meetings(ours, [theirs])[0]
    cells = [cell for cell, _ in ours.route[stretch.first : stretch.last + 1]]
    assert cells[::-1] == [cell for cell, _ in theirs.route[stretch.their_first : stretch.their_last + 1]]
    assert played(game, "shortest path")["deadlocked"] == 1
    assert all(train.current_configuration[0] in cells for train in env.agents)


def test_trains_that_take_the_best_clear_way_or_else_wait_avoid_that_deadlock():
    def choose(observation):
        return next((action for action in range(LEFT, STOP) if way(observation, action)[1][1]), STOP)

    game = started(HEAD_ON, trains=2, **ROUTES)
    list(steps(game, choose))
    assert all(train.arrival_time for train in game.callback_env.agents)


def test_the_routes_come_after_the_tree_and_change_nothing_in_it():
    games = [started(1, **BREAKDOWNS, **settings) for settings in ({}, ROUTES, {"routes": True})]
    for (tree, *_), (routes, *_), (both, *_) in zip(*(steps(game, forward) for game in games), strict=True):
        for name, seen in both.items():
            assert seen["observation"].tolist() == [*tree[name]["observation"], *routes[name]["observation"]]


def test_reserving_routes_avoids_the_deadlock_and_scores_higher():
    blind, reserving = (
        played(started(HEAD_ON, trains=2, **ROUTES), name) for name in ("shortest path", "deadlock avoidance")
    )
    assert (reserving["arrived"], reserving["deadlocked"]) == (1, 0)
    assert 0 < blind["normalised"] < reserving["normalised"] <= 1
