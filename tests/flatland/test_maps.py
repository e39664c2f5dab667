"""The maps, our tables of them and their pictures, against Flatland's own data."""

import pytest

from tests.flatland.driving import forward, needs_flatland, started, steps

pytestmark = needs_flatland


@pytest.mark.parametrize("settings", [{}, {"width": 40, "height": 30, "cities": 4, "rail_pairs_in_city": 3}])
def test_the_quicker_generator_makes_the_episodes_of_flatlands_own(settings, monkeypatch):
    from flatland.envs.rail_generators import SparseRailGen

    from pipeline.envs.flatland import railway

    def episodes():
        envs = [started(seed, **settings).callback_env for seed in range(3)]
        return [(env.rail.grid.tolist(), [(t.waypoints, t.latest_arrival) for t in env.agents]) for env in envs]

    quick = episodes()
    monkeypatch.setattr(railway, "QuickSparseRailGen", SparseRailGen)
    assert quick == episodes()


def test_the_network_has_flatlands_ways_and_routes_as_short_as_flatlands():
    from pipeline.envs.flatland.network import Network

    env = started(0).callback_env
    network = Network(env)
    assert all(set(ways) == set(env.rail.get_successor_configurations(place)) for place, ways in network.ways.items())
    for train in env.agents:
        route = network.route(train.handle, train.initial_configuration)
        assert route[-1] in train.targets
        assert len(route) == len(train.get_shortest_path(env.distance_map))


def test_a_picture_shows_the_tracks_and_each_train_where_it_is():
    from pipeline.envs.flatland.drawing import GROUND, colour_of

    game = started(0, width=30, height=24)
    env = game.callback_env
    next(None for _ in steps(game, forward) if all(train.current_configuration for train in env.agents))
    cells = game.render().reshape(24, 16, 30, 16, 3).swapaxes(1, 2)
    is_marked = (cells[:, :, 4:12, 4:12] != GROUND).any(axis=(2, 3, 4))
    assert (is_marked == (env.rail.grid > 0)).all()
    for train in env.agents:
        is_its_colour = (cells[train.current_configuration[0]] == colour_of(train.handle)).all(axis=-1)
        assert is_its_colour.mean() > 0.2
