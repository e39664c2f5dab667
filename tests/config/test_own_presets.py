"""A user's preset that inherits from a shipped one, or has the name of one."""

import json
from pathlib import Path

import pytest

import pipeline
from pipeline.config.compose import compose
from pipeline.config.presets import conf_dir
from tests.config.test_preset_versions import own_files, stored_config
from tests.support.running import INLINE, command

GLOBAL = "# @package _global_\n"


def composed(files, *overrides):
    return compose([own_files(files), *overrides])[0]


@pytest.mark.parametrize(
    ("env", "group", "parent", "text"),
    [
        ("pendulum", "env", "pendulum", "defaults: [pendulum, _self_]"),
        ("pendulum", "env", "pendulum", f"{GLOBAL}defaults: [/env/pendulum@_here_]"),
        ("pendulum", "env", "pendulum", f"{GLOBAL}defaults:\n  - /env@_here_: pendulum"),
        ("pendulum", "algo", "appo", "defaults: [appo.yaml]"),
        ("cartpole_novel", "model", "gru", "defaults: [gru]"),
        ("envpool_atari", "env", "envpool_atari", "defaults: [envpool_atari]"),
    ],
)
def test_a_preset_that_only_inherits_gives_its_parents_settings(env, group, parent, text):
    choices = {"env": env, group: "my_own"}
    files = {f"{group}/my_own.yaml": text}
    child = composed(files, *(f"{key}={value}" for key, value in choices.items()))
    assert child == compose([f"env={env}", f"{group}={parent}"])[0]


def test_own_values_beat_inherited_tuning_and_own_tuning_and_the_command_line_beat_both():
    files = {
        "env/base.yaml": f"{GLOBAL}defaults: [pendulum, _self_]\nalgo: {{entropy_coef: 0.5}}",
        "env/mine.yaml": "defaults: [base]",
        "algo/fast.yaml": "defaults: [appo, _self_]\nlr: 0.25\nepochs: 7",
        "tuned_algo/mine_fast.yaml": "epochs: 9",
    }
    algo = composed(files, "env=mine", "algo=fast", "algo.batch_size=64").algo
    assert (algo.gamma, algo.entropy_coef, algo.lr, algo.epochs, algo.batch_size) == (0.95, 0.5, 0.25, 9, 64)


def test_tuning_for_another_algorithm_is_not_inherited():
    assert composed({"env/mine.yaml": "defaults: [pendulum]"}, "env=mine", "algo=impala").algo.gamma == 0.99


def test_a_run_from_before_tuning_was_inherited_resumes_without_it():
    own = own_files({"env/mine.yaml": "defaults: [pendulum, _self_]"})
    overrides = [own, "env=mine", *INLINE, "callbacks=[]"]
    untuned = ["algo.gamma=0.99", "algo.lr=1e-3", "algo.lr_final_scale=0.1", "algo.entropy_coef=0.003"]
    pipeline.train(None, [*overrides, *untuned, "model.shared_encoder=true", "total_steps=32"], run_dir="old")
    versions = Path("old/versions.json")
    versions.write_text(json.dumps({**json.loads(versions.read_text()), "presets": 2}))
    assert pipeline.train(None, [*overrides, "total_steps=64"], run_dir="old").steps >= 64
    assert stored_config("old").algo.gamma == 0.99


def test_the_command_says_once_which_file_won_and_how_to_pick_the_other():
    own_files({"model/lstm.yaml": "lstm: [32]"})
    (line,) = command("train", "--config-dir", "my", "model=lstm", "--cfg", "job").stderr.splitlines()
    assert f"{conf_dir()}/model/lstm.yaml is used" in line
    assert f"{Path.cwd()}/my/model/lstm.yaml is ignored" in line
    assert "model=my_lstm" in line


@pytest.mark.parametrize("name", ["config", "callbacks/progress", "tuned_algo/pendulum_appo", "env/pendulum"])
def test_any_ignored_file_that_the_run_would_have_read_is_named(name, caplog):
    composed({"env/mine.yaml": "defaults: [pendulum]", f"{name}.yaml": "not: [even, yaml"}, "env=mine")
    (message,) = caplog.messages
    assert f"my/{name}.yaml is ignored" in message


def test_nothing_is_said_of_a_plain_copy_or_of_a_file_that_is_not_selected(caplog):
    composed({"algo/appo.yaml": (conf_dir() / "algo/appo.yaml").read_text(), "model/lstm.yaml": "lstm: [32]"})
    assert not caplog.messages
