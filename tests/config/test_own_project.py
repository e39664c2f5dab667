"""Overrides as a mapping, a lab's own keys, and the Hydra application of docs/own-project.md."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from omegaconf import OmegaConf

import pipeline
from pipeline import ConfigError
from pipeline.config.compose import compose
from pipeline.config.given import read_overrides
from pipeline.config.hydra.settings import compose_settings, job_config
from tests.support import manual
from tests.support.running import INLINE, command, forked_python, summary_of
from tests.support.toys import Paid

SMALL = OmegaConf.to_container(OmegaConf.from_dotlist(INLINE))


def config_of(mapping):
    given = read_overrides(mapping)
    settings = compose_settings(given.overrides, given.values)
    return job_config(settings, settings.hydra, values=given.values)


def write_the_pages_files():
    manual.save_files(manual.pages("own-project"))


@pytest.mark.parametrize("kind", [dict, OmegaConf.create])
def test_a_mapping_gives_what_the_same_overrides_give(kind):
    mapping = {
        "env": "pendulum",
        "env.kwargs": {"g": 9},
        "model": "lstm",
        "algo": {"lr": 3e-4},
        "total_steps": 1e4,
        "callbacks": ["eval"],
        "callbacks.eval.args.eval_freq": 5,
    }
    typed = "env=pendulum +env.kwargs.g=9 model=lstm algo.lr=3e-4 total_steps=1e4 callbacks=[eval]"
    assert config_of(kind(mapping)) == compose([*typed.split(), "callbacks.eval.args.eval_freq=5"])[0]


def test_values_arrive_as_they_were_given_and_an_id_alone_gets_no_other_tasks_tuning():
    kwargs = {"text": "a=b, 'c' é", "number": "010", "a.b": (1, np.float32(2)), "map": Path("x y"), "own": "${seed}"}
    config = config_of({"env": {"id": "Acrobot-v1", "kwargs": kwargs}, "seed": np.int64(3)})
    assert config.env.kwargs == {"text": "a=b, 'c' é", "number": "010", "a.b": [1, 2], "map": "x y", "own": 3}
    assert config.algo == compose(["env=gym"])[0].algo


def test_a_runs_stored_configuration_gives_that_run_again_and_resumes_it():
    first = pipeline.train(Paid, {**SMALL, "callbacks": [], "env.kwargs.pay": 3, "hydra": {"run": {"dir": "my run"}}})
    stored = OmegaConf.load("my run/config.yaml")
    stored.total_steps = 256
    second = pipeline.train(Paid, stored, run_dir="my run")
    assert (first.mean_return, second.mean_return) == (15, 15)
    assert "Resuming" in Path("my run/train.log").read_text()
    assert not Path("my run/tensorboard").exists()


def test_a_new_policy_takes_a_mapping_too():
    policy = pipeline.new_policy(None, {"env": "cartpole", "model": "lstm", "model.lstm": [7]})
    assert policy.config.model.lstm == [7]


def test_text_that_a_dictconfig_has_escaped_is_not_resolved_again():
    settings = OmegaConf.create({"lab": {"a": r"\${HOME}", "b": "???"}, "env": {"kwargs": {"path": "${lab.a}"}}})
    assert config_of(settings).env.kwargs == {"path": "${HOME}"}


@pytest.mark.parametrize(
    ("mapping", "said"),
    [
        ({"totl_steps": 1}, "Did you mean total_steps?"),
        ({"nonsense": 1}, "nonsense is not a setting"),
        ({"ppo": {"ent_coef": 0}}, "ppo is not a setting"),
        ({"algo": {"learning_rate": 1}}, "Did you mean algo.lr?"),
        ({"model": "lstmm"}, "Did you mean lstm?"),
        ({"env.kwargs.f": print}, "env.kwargs.f is a builtin_function_or_method"),
        ({"hydra.job.chdir": True}, "hydra.job.chdir is unsupported"),
        ([{"seed": 1}], "give one dict"),
    ],
)
def test_a_mistake_in_a_mapping_gets_its_cure(mapping, said):
    with pytest.raises(ConfigError, match=re.escape(said)):
        config_of(mapping)


def test_a_section_of_the_labs_own_may_stand_beside_the_settings():
    assert compose(["+lab.name=x", "+lab.rate=0.5", "algo.lr=${lab.rate}"])[0].algo.lr == 0.5


def test_the_pages_dicts_train(monkeypatch):
    write_the_pages_files()
    train, results = pipeline.train, []
    small = {"total_steps": 128, "topology": SMALL["topology"], "algo.rollout": 8, "algo.batch_size": 32}
    monkeypatch.setattr(pipeline, "train", lambda env, settings: results.append(train(env, settings | small)))
    runpy.run_path("from_a_dict.py")
    configs = [OmegaConf.load(result.run_dir / "config.yaml") for result in results]
    assert (configs[0].model.lstm, configs[1].env.kwargs.g) == ([256], 9)


def test_the_pages_experiment_is_composed():
    write_the_pages_files()
    done = command("train", "--config-dir", "conf", "+experiment=memory", *INLINE, "hydra.run.dir=run")
    assert done.returncode == 0, done.stderr
    config = OmegaConf.load("run/config.yaml")
    assert (config.env.name, config.algo.lr, bool(config.model.memory)) == ("cartpole_novel", 1e-3, True)


def test_the_pages_application_sweeps_over_its_own_presets_which_inherit_our_tuning():
    write_the_pages_files()
    Path("conf/env").mkdir(exist_ok=True)
    Path("conf/env/heavy.yaml").write_text("defaults: [pendulum, _self_]\nkwargs: {g: 12.0}")
    Path("conf/model").mkdir()
    Path("conf/model/lstm.yaml").write_text("lstm: [5]")
    choices = ["env=heavy", "model=lstm", "callbacks=[]", "seed=1,2", "lab.rate=0.01", "hydra.sweep.dir=out"]
    done = forked_python("main.py", "-m", *choices, *INLINE)
    assert (done.returncode, done.stderr) == (0, "")
    for job, seed in (("out/0", 1), ("out/1", 2)):
        config = OmegaConf.load(f"{job}/config.yaml")
        assert (config.seed, config.algo.lr, config.model.lstm, config.callbacks) == (seed, 0.01, [5], {})
        assert (config.env.kwargs.g, config.algo.gamma) == (12, compose(["env=pendulum"])[0].algo.gamma)
        assert summary_of(Path(job))["status"] == "finished"
        assert Path(job, "main.log").exists()
