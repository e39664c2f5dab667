"""Stored runs and users' own files meet presets that have been retuned or added since."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
import yaml
from omegaconf import OmegaConf

import pipeline
from pipeline import ConfigError
from pipeline.config import presets
from pipeline.config.changes import changes
from pipeline.config.hydra.grammar import search_path_override
from pipeline.config.hydra.settings import compose_settings, job_config
from pipeline.config.parse import parse_config
from pipeline.config.preset_versions import added_files, current_preset_version, preset_folders
from pipeline.config.schema import ModelConfig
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
    conf = shutil.copytree(presets.conf_dir(), Path("conf").resolve())
    monkeypatch.setattr(presets, "_PACKAGE", conf.parent / "pipeline")
    return conf


def release_presets(conf, files):
    """Make the next preset version as docs/upgrades.md says. A file whose text is None is removed."""
    history = conf / "_versions" / str(current_preset_version())
    history.mkdir()
    (history / "absent.txt").write_text("\n".join(name for name in files if not (conf / name).exists()))
    for name, text in files.items():
        if (conf / name).exists():
            (history / name).parent.mkdir(exist_ok=True)
            (conf / name).rename(history / name)
        if text is not None:
            (conf / name).write_text(text)


@pytest.fixture
def retuned(checkout):
    """A value is changed, one is added in a new file, and the preset's budget is another."""
    files = {"tuned_model/cartpole_lstm.yaml": "activation: relu"}
    for name, before, now in [
        ("tuned_algo/cartpole_appo.yaml", "lr: 3e-3", "lr: 0.25"),
        ("env/cartpole.yaml", "total_steps: 400_000", "total_steps: 7"),
    ]:
        files[name] = (checkout / name).read_text().replace(before, now)
    release_presets(checkout, files)


def in_each_version(*overrides):
    settings = compose_settings(overrides)
    return [job_config(settings, settings.hydra, version) for version in range(1, current_preset_version() + 1)]


def in_first_and_last_version(*overrides):
    first, *_, last = in_each_version(*overrides)
    return [first, last]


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
def test_the_first_version_gives_the_settings_that_the_first_release_stored(name):
    run = ROOT / "tests/released/0.1.0" / name
    settings = compose_settings(json.loads(run.with_suffix(".json").read_text())["overrides"])
    assert changes(stored_config(run), job_config(settings, settings.hydra, 1), ["callbacks"]) == {}


@pytest.mark.parametrize(("version", "digest"), [(1, "95e5e2713ca01319"), (2, "6778d6c9b4b85809")])
def test_a_released_version_never_changes(version, digest):
    """The stored runs use few presets. A change that conf/_versions/ does not record would strand a run of another."""
    since_2 = ["model/gru", "model/ssm", "model/attention", "env/popgym", "env/minigrid"]
    since_2 += ["algo/r2d2", "algo/sac", "env/minatar", "env/mountaincar", "env/pendulum_novel", "env/pong"]
    later = {f"{name}.yaml" for name in since_2} if version == 2 else added_files()
    contents = {}
    for folder in reversed(preset_folders(version, user_has=lambda name: name in later)):
        for group in ("env", "*model", "*algo"):
            files = {str(file.relative_to(folder.path)): file for file in folder.path.glob(f"{group}/*")}
            contents |= {name: yaml.safe_load(files[name].read_bytes()) for name in files.keys() - folder.hidden}
    assert hashlib.sha256(json.dumps(contents, sort_keys=True).encode()).hexdigest()[:16] == digest


def test_each_version_gets_its_own_presets_after_two_more_retunings(checkout):
    assert current_preset_version() == 3
    release_presets(checkout, {"tuned_algo/atari_appo.yaml": "epochs: 3", "tuned_model/atari_feedforward.yaml": None})
    release_presets(checkout, {"tuned_model/atari_feedforward.yaml": "conv_features: 8"})
    found = [(c.algo.epochs, c.model.normalize_pixels, c.model.conv_features) for c in in_each_version("env=atari")]
    assert found == [(2, False, 512), (1, True, 512), (1, True, 512), (3, False, 512), (3, False, 8)]


def test_runs_of_versions_1_and_3_each_resume_with_their_own_presets_under_version_4(checkout, old):
    tuning = checkout / "tuned_algo/cartpole_appo.yaml"
    shutil.copy(tuning, checkout / "_versions/1/tuned_algo")
    tuning.write_text(tuning.read_text().replace("lr: 3e-3", "lr: 2e-3"))
    pipeline.train(None, [*COMMAND, "total_steps=64"], run_dir="middle")
    release_presets(checkout, {"tuned_algo/cartpole_appo.yaml": "lr: 1e-3"})
    for run_dir, version, lr in [("old", 1, 3e-3), ("middle", 3, 2e-3), ("new", 4, 1e-3)]:
        assert pipeline.train(None, COMMAND, run_dir=run_dir).steps >= 500
        assert stored_config(run_dir).algo.lr == lr
        assert json.loads(Path(run_dir, "versions.json").read_text())["presets"] == version


def test_it_keeps_the_budget_of_its_preset(retuned):
    assert [config.total_steps for config in in_first_and_last_version()] == [400_000, 7]


def test_what_a_user_has_added_to_a_checkout_or_edited_there_stays(checkout):
    (checkout / "tuned_algo/cartpole_impala.yaml").write_text("lr: 0.25")
    assert [config.algo.lr for config in in_first_and_last_version("algo=impala")] == [0.25, 0.25]
    (checkout / "tuned_algo/cartpole_appo.yaml").write_text("epochs: 10")
    assert [config.algo.epochs for config in in_first_and_last_version()] == [10, 10]


def test_a_retuned_file_is_edited_for_each_version_by_itself(checkout):
    (checkout / "tuned_algo/atari_appo.yaml").write_text("lr: 0.25\nepochs: 1")
    assert [each.algo.lr for each in in_first_and_last_version("env=atari")] == [5e-4, 0.25]
    (checkout / "_versions/1/tuned_algo/atari_appo.yaml").write_text("lr: 0.25\nepochs: 2")
    assert [(each.algo.lr, each.algo.epochs) for each in in_first_and_last_version("env=atari")] == [
        (0.25, 2),
        (0.25, 1),
    ]


@pytest.mark.parametrize("name", ["envpool", "envpool_atari"])
def test_ones_own_preset_beats_a_newer_one_of_its_name_and_gets_none_of_its_tuning(name):
    own = own_files({f"env/{name}.yaml": "# @package _global_\nenv: {id: Mine-v0}\nalgo: {lr: 0.25}"})
    for config in in_first_and_last_version(own, f"env={name}"):
        assert (config.env.id, config.algo.lr, config.model.normalize_pixels) == ("Mine-v0", 0.25, False)


def test_ones_own_tuning_beats_a_newer_file_but_not_one_of_the_first_release():
    own = own_files({"tuned_model/atari_feedforward.yaml": "conv_features: 8", "tuned_algo/atari_appo.yaml": "lr: 1"})
    for config in in_first_and_last_version(own, "env=atari"):
        assert (config.model.conv_features, config.model.normalize_pixels, config.algo.lr) == (8, False, 5e-4)


@pytest.mark.parametrize(("env", "hidden"), [("cartpole_novel", [64]), ("flatland", [64, 64])])
def test_ones_own_model_beats_a_newer_one_of_its_name_and_gets_none_of_its_tuning(env, hidden):
    assert compose_settings([f"env={env}", "model=gru"]).model.hidden == hidden
    own = own_files({"model/gru.yaml": "lstm: [7]"})
    for config in in_each_version(own, f"env={env}", "model=gru"):
        assert config.model == ModelConfig(lstm=[7])


def test_ones_own_tuning_of_a_newer_model_is_used():
    own = own_files({"tuned_model/cartpole_novel_gru.yaml": "hidden: [5]"})
    model = compose_settings([own, "env=cartpole_novel", "model=gru"]).model
    assert (model.hidden, model.memory.widths) == ([5], [256])


def test_one_line_makes_an_added_preset_and_its_tuning_give_way(checkout):
    (checkout / "algo/dqn.yaml").write_text("epochs: 9")
    (checkout / "tuned_algo/cartpole_dqn.yaml").write_text("gamma: 0.5")
    with (checkout / "_versions/added.txt").open("a") as file:
        file.write("algo/dqn.yaml\n")
    own = own_files({"algo/dqn.yaml": "epochs: 7"})
    assert {(each.algo.epochs, each.algo.gamma) for each in in_each_version("algo=dqn")} == {(9, 0.5)}
    assert {(each.algo.epochs, each.algo.gamma) for each in in_each_version(own, "algo=dqn")} == {(7, 0.99)}


def test_a_folder_on_the_search_path_of_ones_own_primary_file_beats_a_newer_preset():
    top = f"defaults: [config, _self_]\nhydra: {{searchpath: ['file://{Path.cwd()}/my/more']}}"
    own_files({"top.yaml": top, "more/model/gru.yaml": "lstm: [7]"})
    done = command("train", "--config-dir", "my", "--config-name", "top", "model=gru", "--cfg", "job")
    assert "GRUStack" not in done.stdout
    assert yaml.safe_load(done.stdout)["model"]["lstm"] == [7]


def test_the_history_is_not_offered_as_a_group():
    own_files({"env/mine.yaml": "id: Mine-v0"})
    shown = command("train", "--config-dir", "my", "--help").stdout
    assert "mine" in shown
    assert "_versions" not in shown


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
    assert json.loads(Path("new/versions.json").read_text())["presets"] == current_preset_version() == 4
    with pytest.raises(ConfigError, match=r"algo\.lr: 0\.003 then, 0\.25 now"):
        pipeline.train(None, short, run_dir="new")


def test_the_command_names_only_the_change_in_ones_own_file(old):
    Path("my").mkdir()
    Path("my/top.yaml").write_text("defaults: [config, _self_]\nalgo: {gamma: 0.5}")
    own = "--config-dir", "my", "--config-name", "top"
    done = command("train", *own, *COMMAND, "hydra.run.dir=old", "hydra.job.chdir=true")
    assert done.stderr.splitlines()[1:-1] == ["  algo.gamma: 0.999 then, 0.5 now"]
