"""A run of the first release meets presets that have been retuned since."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
from omegaconf import OmegaConf

import pipeline
from pipeline import ConfigError
from pipeline.config import compose as composing
from pipeline.config.changes import changes
from pipeline.config.editions import EDITION
from pipeline.config.parse import parse_config
from tests.support.running import ROOT, command, contents_of

STORED = ROOT / "tests/runs/released/checkpoint_v1"
COMMAND = [
    *["env=cartpole", "model=lstm", "model.hidden=[4]", "model.lstm=[4]", "algo.rollout=8", "algo.batch_size=64"],
    *["topology.inline=true", "topology.envs_per_actor=4", "device=cpu", "callbacks=[]", "total_steps=500"],
]


def stored_config(run_dir):
    return parse_config(OmegaConf.load(Path(run_dir, "config.yaml")))


@pytest.fixture
def old():
    return shutil.copytree(STORED, Path("old").absolute())


@pytest.fixture
def retuned(monkeypatch):
    """A value is changed, one is dropped, one is added in a new file, and the preset's budget is another."""
    conf = shutil.copytree(composing.conf_dir(), Path("conf").absolute())
    (conf / "tuned_algo/cartpole_appo.yaml").write_text("lr: 0.25")
    (conf / "tuned_model/cartpole_lstm.yaml").write_text("activation: relu")
    preset = "# @package _global_\nenv: {name: cartpole, id: CartPole-v1, num_envs: 8}\ntotal_steps: 7"
    (conf / "env/cartpole.yaml").write_text(preset)
    monkeypatch.setattr(composing, "conf_dir", lambda: conf)


def test_it_resumes_again_and_again_with_the_settings_that_it_began_with(retuned, old):
    first = pipeline.train(None, COMMAND, run_dir=old)
    second = pipeline.train(None, [*COMMAND, "total_steps=700"], run_dir=old)
    assert 434 < first.steps < second.steps
    may_change = "total_steps", "device", "recovery", "callbacks"
    assert changes(stored_config(STORED), stored_config(old), may_change) == {}
    assert "keeps the presets that it began with" in (old / "train.log").read_text()


@pytest.mark.parametrize("name", ["deterministic", "selfplay"])
def test_the_first_edition_gives_the_settings_that_the_first_release_stored(name):
    run = ROOT / "tests/released/0.1.0" / name
    settings = composing.compose_settings(json.loads(run.with_suffix(".json").read_text())["overrides"])
    assert changes(stored_config(run), composing.job_config(settings, settings.hydra, 1), ["callbacks"]) == {}


def test_the_first_edition_never_changes():
    """The stored runs use few of its presets, and a run of any other would be refused after a change."""
    content = (ROOT / "pipeline/config/presets_1.yaml").read_bytes()
    assert hashlib.sha256(content).hexdigest()[:16] == "4caf21284a249009"


def test_it_keeps_the_budget_of_its_preset(retuned):
    settings = composing.compose_settings([])
    assert [composing.job_config(settings, settings.hydra, each).total_steps for each in (1, EDITION)] == [400_000, 7]


@pytest.mark.parametrize(
    ("overrides", "key"),
    [([*COMMAND, "algo.lr=0.25"], "algo.lr"), ([each for each in COMMAND if "rollout" not in each], "algo.rollout")],
    ids=["set to the new preset's value", "dropped"],
)
def test_a_change_that_the_user_makes_is_refused_and_no_other_is_named(retuned, old, overrides, key):
    with pytest.raises(ConfigError) as refusal:
        pipeline.train(None, overrides, run_dir=old)
    assert [line.split(":")[0].strip() for line in str(refusal.value).splitlines()[1:-1]] == [key]
    assert contents_of(old) == contents_of(STORED)


def test_a_new_run_gets_the_new_presets_and_may_not_drop_an_override_that_gave_an_old_value(retuned):
    short = [*COMMAND, "total_steps=64"]
    pipeline.train(None, [*short, "algo.lr=3e-3"], run_dir="new")
    assert stored_config("new").model.activation == "relu"
    assert json.loads(Path("new/versions.json").read_text())["presets"] == EDITION
    with pytest.raises(ConfigError, match=r"algo\.lr: 0\.003 then, 0\.25 now"):
        pipeline.train(None, short, run_dir="new")


def test_the_command_names_only_the_change_in_ones_own_file(old):
    Path("my").mkdir()
    Path("my/top.yaml").write_text("defaults: [config, _self_]\nalgo: {gamma: 0.5}")
    own = "--config-dir", "my", "--config-name", "top"
    done = command("train", *own, *COMMAND, "hydra.run.dir=old", "hydra.job.chdir=true")
    assert done.stderr.splitlines()[1:-1] == ["  algo.gamma: 0.999 then, 0.5 now"]
