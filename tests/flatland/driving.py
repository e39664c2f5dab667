"""Playing the trains by hand, and a mark for the tests that need flatland-rl."""

import importlib.util

import pytest

needs_flatland = pytest.mark.skipif(
    importlib.util.find_spec("flatland") is None,
    reason="flatland-rl pins numpy<2, so it has an environment of its own: tools/test --flatland",
)

NOTHING, LEFT, FORWARD, RIGHT, STOP = range(5)
BREAKDOWNS = {"malfunction_rate": 0.05, "malfunction_steps": [1, 4], "speeds": [1, 0.5]}


def forward(observation):
    return FORWARD if observation["action_mask"][FORWARD] else LEFT


def shortest(observation):
    from scoring.flatland import baselines

    return baselines()["shortest path"](observation, None)[0]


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
