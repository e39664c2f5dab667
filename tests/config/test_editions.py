"""A run of the first release meets presets that have been retuned since."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
import yaml
from omegaconf import OmegaConf

import pipeline
from pipeline import ConfigError
from pipeline.config import compose as composing
from pipeline.config import editions
from pipeline.config.changes import changes
from pipeline.config.editions import EDITION
from pipeline.config.grammar import search_path_override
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
def checkout(monkeypatch):
    conf = shutil.copytree(composing.conf_dir(), Path("conf").absolute())
    monkeypatch.setattr(composing, "conf_dir", lambda: conf)
    return conf


@pytest.fixture
def retuned(monkeypatch, checkout):
    """A value is changed, one is added in a new file, and the preset's budget is another."""
    lines = [
        ("tuned_algo/cartpole_appo.yaml", "lr: 0.25", "lr: 3e-3"),
        ("env/cartpole.yaml", "total_steps: 7", "total_steps: 400_000"),
    ]
    for name, now, before in lines:
        (checkout / name).write_text((checkout / name).read_text().replace(before, now))
    (checkout / "tuned_model/cartpole_lstm.yaml").write_text("activation: relu")
    monkeypatch.setattr(editions, "RETUNED", lines)
    monkeypatch.setattr(editions, "ADDED", ["tuned_model/cartpole_lstm.yaml"])


def in_both_editions(*overrides):
    settings = composing.compose_settings(overrides)
    return [composing.job_config(settings, settings.hydra, edition) for edition in (1, EDITION)]


def own_files(files):
    for name, content in files.items():
        Path("my", name).parent.mkdir(parents=True, exist_ok=True)
        Path("my", name).write_text(content)
    return search_path_override("my")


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
    """The stored runs use few of its presets. A change that `editions` does not undo would strand a run of another."""
    with editions.conf_of_edition(composing.conf_dir(), 1) as conf:
        files = [file for group in ("env", "*model", "*algo") for file in conf.glob(f"{group}/*")]
        presets = {str(file.relative_to(conf)): yaml.safe_load(file.read_bytes()) for file in files}
    assert hashlib.sha256(json.dumps(presets, sort_keys=True).encode()).hexdigest()[:16] == "95e5e2713ca01319"


def test_it_keeps_the_budget_of_its_preset(retuned):
    assert [config.total_steps for config in in_both_editions()] == [400_000, 7]


def test_what_a_user_has_added_to_a_checkout_or_edited_there_stays(checkout):
    (checkout / "tuned_algo/cartpole_impala.yaml").write_text("lr: 0.25")
    assert [config.algo.lr for config in in_both_editions("algo=impala")] == [0.25, 0.25]
    (checkout / "tuned_algo/atari_appo.yaml").write_text("lr: 0.25\nepochs: 1")
    assert [(each.algo.lr, each.algo.epochs) for each in in_both_editions("env=atari")] == [(0.25, 2), (0.25, 1)]
    (checkout / "tuned_algo/atari_appo.yaml").write_text("epochs: 10")
    assert [config.algo.epochs for config in in_both_editions("env=atari")] == [10, 10]


@pytest.mark.parametrize("name", ["envpool", "envpool_atari"])
def test_ones_own_preset_beats_a_newer_one_of_its_name_and_gets_none_of_its_tuning(name):
    own = own_files({f"env/{name}.yaml": "# @package _global_\nenv: {id: Mine-v0}\nalgo: {lr: 0.25}"})
    for config in in_both_editions(own, f"env={name}"):
        assert (config.env.id, config.algo.lr, config.model.normalize_pixels) == ("Mine-v0", 0.25, False)


def test_ones_own_tuning_beats_a_newer_file_but_not_one_of_the_first_release():
    own = own_files({"tuned_model/atari_feedforward.yaml": "conv_features: 8", "tuned_algo/atari_appo.yaml": "lr: 1"})
    for config in in_both_editions(own, "env=atari"):
        assert (config.model.conv_features, config.model.normalize_pixels, config.algo.lr) == (8, False, 5e-4)


def test_the_config_dir_beats_a_newer_preset():
    own_files({"env/envpool.yaml": "id: Mine-v0"})
    assert "id: Mine-v0" in command("train", "--config-dir", "my", "env=envpool", "--cfg", "job").stdout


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
