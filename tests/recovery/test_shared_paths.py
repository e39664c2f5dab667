"""Two runs that are given the same paths outside their folders destroy nothing of each other's."""

import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from pipeline.callbacks import CheckpointCallback
from pipeline.runs.checkpoints import load_checkpoint, save_checkpoint
from tests.callbacks.subjects import evaluations, saved_steps, scoring, train
from tests.support.running import OnStep, contents_of

SHARED = Path("shared")
BEST = SHARED / "best_model.safetensors"


def evaluate(run_dir, scores, steps, *overrides, also=()):
    evaluation = scoring(scores, log_path=SHARED, best_model_save_path=SHARED, asynchronous=False)
    train([evaluation, *also], f"total_steps={steps}", *overrides, run_dir=run_dir)


def save(run_dir, steps, **arguments):
    train(CheckpointCallback(32, SHARED, **arguments), f"total_steps={steps}", run_dir=run_dir)


def lost_since(before):
    after = contents_of(SHARED).values()
    return [path for path, content in before.items() if content not in after]


def remove_run_ids():
    """Make the files as release 0.1.0 wrote them."""
    for path in Path().rglob("*.safetensors"):
        checkpoint = load_checkpoint(path)
        progress = {key: value for key, value in checkpoint.progress.items() if key != "run_id"}
        save_checkpoint(path, replace(checkpoint, progress=progress))
    with zipfile.ZipFile(SHARED / "evaluations.npz", "a") as archive:
        archive.comment = b""


def test_a_resume_sets_aside_the_evaluations_that_another_run_has_left_since():
    evaluate("a", [1], 32)
    evaluate("b", [2], 32)
    before = contents_of(SHARED)
    evaluate("a", [3], 64)
    assert (lost_since(before), evaluations(SHARED)["results"]) == ([], [[3]])


def test_what_another_run_writes_meanwhile_is_set_aside():
    evaluate("b", [2], 32)
    theirs = contents_of(SHARED)

    def write_theirs(callback):
        if callback.n_calls == 1:
            for name, content in theirs.items():
                (SHARED / name).write_bytes(content)

    SHARED.rename("elsewhere")
    evaluate("a", [1, 3], 64, also=[OnStep(write_theirs)])
    assert (lost_since(theirs), evaluations(SHARED)["results"]) == ([], [[1], [3]])


@pytest.mark.parametrize("has_ids", [True, False])
def test_a_resume_goes_on_with_its_own_files(has_ids):
    evaluate("a", [9], 32)
    if not has_ids:
        remove_run_ids()
    best = BEST.read_bytes()
    evaluate("a", [1], 64)
    evaluate("a", [2], 96)
    assert (BEST.read_bytes(), evaluations(SHARED)["results"]) == (best, [[9], [1], [2]])
    assert not (SHARED / "set_aside").exists()


def test_runs_without_ids_are_told_apart_by_their_settings():
    evaluate("a", [1], 32, "seed=1")
    evaluate("b", [2], 32, "seed=2")
    remove_run_ids()
    best = BEST.read_bytes()
    evaluate("a", [3], 64, "seed=1")
    assert best in contents_of(SHARED).values()


def test_another_runs_checkpoint_is_neither_replaced_nor_pruned():
    save("a", 32, keep_last=1)
    before = contents_of(SHARED)
    save("b", 32)
    assert lost_since(before) == []
    before = contents_of(SHARED)
    save("a", 96, keep_last=1)
    assert (lost_since(before), saved_steps(SHARED, "rl_model")) == ([], [32, 96])
