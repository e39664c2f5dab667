"""The code of the manual's pages on algorithms, losses and pretraining, saved and run as a reader would."""

import runpy
from pathlib import Path

import pytest

import pipeline
from tests.learning.harness import one_thread, train  # noqa: F401
from tests.support import manual
from tests.support.probes import Constant, Cue
from tests.support.running import metrics_of, train_inline

PAGES = manual.pages("algorithms", "pretrained", "own-loss", "own-algorithm")
USUAL = "model.conv_features=512"  # as the clone has it
PQN = {"algo._target_": "pqn.PQN", "+algo.kwargs.exploring_steps": 2000, "algo.epochs": 2, "algo.lr": 0.01}


@pytest.fixture(autouse=True)
def saved_files(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    manual.save_files(PAGES)


def test_every_command_trains():
    for program, *arguments in manual.commands(PAGES):
        if program == "python":
            runpy.run_path(*arguments)
        else:
            assert train_inline(None, *arguments[1:], "callbacks=[]", USUAL).status == "finished", arguments


def test_a_clone_acts_as_its_expert_from_the_first_step_and_a_kl_penalty_leads_to_it():
    runpy.run_path("clone.py")
    cloned = train_inline("CartPole-v1", "init_from=clone.safetensors", USUAL, "algo.lr=0", "total_steps=3000")
    assert cloned.mean_return > 100  # random actions score 22
    anchor = {"+model.auxiliary.kl": "{_target_: anchor.KLToReference, path: clone.safetensors, weight: 10}"}
    pulled = train("CartPole-v1", anchor | {"algo.epochs": 4, "algo.lr": 0.02, "total_steps": 2000})
    policy = pipeline.load_policy(pulled.run_dir)
    assert [policy.act([0, 0, 0, turning]).action for turning in (-0.3, 0.3)] == [0, 1]
    assert "kl_loss" in metrics_of(pulled.run_dir)[-1]


def test_the_examples_are_short():
    lines = {name: len(code.splitlines()) for name, code in manual.files(PAGES).items()}
    assert lines.pop("pqn.py") < 150
    assert {name: count < 21 for name, count in lines.items()} == {
        "clone.py": True,
        "anchor.py": True,
        "heads.py": True,
    }


def test_pqn_remembers_a_cue():
    assert train(Cue, PQN | {"model.lstm": "[16]", "total_steps": 60_000, "target_return": 0.9}).status == "stopped"


def test_pqn_bootstraps_through_a_truncation():
    result = train(Constant, PQN | {"algo.gamma": 0.5, "total_steps": 6000, "algo.lr_final_scale": 0})
    assert pipeline.load_policy(result.run_dir).act([1]).value == pytest.approx(2, abs=0.1)


def test_pqn_resumes_exactly_and_exports():
    settings = PQN | {"model.lstm": "[8]", "deterministic": True, "algo.minibatches": 2}
    whole = train(Cue, settings, run_dir="whole")
    for steps in (200, 512):
        pieces = train(Cue, settings | {"total_steps": steps})
    assert pieces.weights_sha256 == whole.weights_sha256
    pytest.importorskip("pipeline.export").export_policy("run", "run.onnx")


def test_an_argument_that_the_algorithm_lacks_is_refused():
    with pytest.raises(pipeline.ConfigError, match=r"algo.kwargs: PQN has no argument final_eps.* final_epsilon"):
        train(Cue, PQN | {"+algo.kwargs.final_eps": 0.1})
