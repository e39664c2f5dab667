"""Playing the trains by hand, and a mark for the tests that need flatland-rl."""

import importlib.util

import pytest

from pipeline.envs.flatland import make_flatland

needs_flatland = pytest.mark.skipif(
    importlib.util.find_spec("flatland") is None,
    reason="flatland-rl pins numpy<2, so it has an environment of its own: tools/test --flatland",
)

NOTHING, LEFT, FORWARD, RIGHT, STOP = range(5)
BREAKDOWNS = {"malfunction_rate": 0.05, "malfunction_steps": [1, 4], "speeds": [1, 0.5]}
ROUTES = {"depth": 0, "routes": True}


def forward(observation):
    return FORWARD if observation["action_mask"][FORWARD] else LEFT


def shortest(observation):
    """The move whose branch the tree marks as shortest."""
    from pipeline.envs.flatland.tree import OWN_FEATURES, SHORTEST

    branches = observation["observation"][OWN_FEATURES:].reshape(3, -1)
    allowed = [action for action in (FORWARD, LEFT, RIGHT) if observation["action_mask"][action]]
    return max(allowed, key=lambda action: branches[action - LEFT, SHORTEST])


def started(seed, **settings):
    game = make_flatland(**settings)
    game.reset(seed=seed)
    return game


def steps(game, choose, observations=None):
    """What each step gives, to the episode's end."""
    while game.agents:
        outcome = game.step({name: choose(seen) for name, seen in (observations or {}).items()})
        observations = outcome[0]
        yield outcome


def story(game, choose, observations=None):
    """The rest of the episode, in values that can be compared."""
    return [
        ({name: seen["observation"].tolist() for name, seen in observations.items()}, *rest, game.replay_checks())
        for observations, *rest in steps(game, choose, observations)
    ]
