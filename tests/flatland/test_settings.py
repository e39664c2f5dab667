"""`env.kwargs` of the preset, and its extra."""

import inspect
import sys

import pytest
from omegaconf import OmegaConf

from pipeline.envs.flatland import make_flatland
from pipeline.errors import ConfigError
from tests.flatland.driving import ROUTES, needs_flatland
from tests.support.running import ROOT, train_inline


def test_without_flatland_the_preset_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "flatland", None)
    with pytest.raises(ConfigError, match=r"pip install '\.\[flatland\]'"):
        train_inline(None, "env=flatland")


def test_the_preset_lists_every_argument_and_the_defaults_are_those_of_stored_runs():
    defaults = {name: parameter.default for name, parameter in inspect.signature(make_flatland).parameters.items()}
    assert OmegaConf.load(ROOT / "conf/env/flatland.yaml").env.kwargs == OmegaConf.create(defaults | ROUTES)
    stored = OmegaConf.load(ROOT / "conf/_versions/2/env/flatland.yaml").env.kwargs
    assert OmegaConf.merge(stored, {"routes": False}) == OmegaConf.create(defaults)


@needs_flatland
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("trains", 0),
        ("cities", 1),
        ("width", 11),
        ("depth", 0),
        ("speeds", 1),
        ("speeds", [2]),
        ("speeds", []),
        ("malfunction_rate", -0.1),
        ("malfunction_steps", [5, 2]),
        ("shaped", "yes"),
        ("routes", "yes"),
    ],
)
def test_an_impossible_setting_is_refused_by_name(name, value):
    with pytest.raises(ConfigError, match=rf"env\.kwargs.*{name}="):
        make_flatland(**{name: value})


@needs_flatland
def test_predictions_without_a_tree_are_refused():
    with pytest.raises(ConfigError, match=r"prediction_steps=10 .*Add env\.kwargs\.depth=2"):
        make_flatland(**ROUTES, prediction_steps=10)


@needs_flatland
def test_the_settings_reach_flatland():
    game = make_flatland(trains=5, width=40, height=30, cities=3, speeds=[0.5], depth=3)
    game.reset(seed=0)
    env = game.callback_env
    assert (env.rail.grid.shape, len(env.stations_links.stations)) == ((30, 40), 3)
    assert [train.speed_counter.max_speed for train in env.agents] == [0.5] * 5
    assert game.observation_space("train_4")["observation"].shape == (6 + 3 * 7 * 13,)
