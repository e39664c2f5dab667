"""Whatever has happened to a run folder, a later start destroys nothing in it."""

import codecs
import copy
import dataclasses
import io
import os
import random
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
from gymnasium.spaces import Text

import pipeline
from pipeline import ConfigError, PipelineError
from pipeline.callbacks import CheckpointCallback
from pipeline.config.compose import compose
from pipeline.report.run import read_run
from pipeline.training.run import Run
from tests.callbacks.subjects import evaluations, scoring, train
from tests.support.running import INLINE, contents_of, episodes_of, summary_of
from tests.support.toys import Paid

RUN = Path("run")
SETTINGS = "env=gym", "callbacks=[]", "model.hidden=[4]", "env.log_keys=[note]"


def noted():
    return Paid(info={"note": 'a "b",\nc'})


def start(config, scores, run_dir=RUN):
    """Start a run without composing its settings again, which would take most of the time."""
    callbacks = [CheckpointCallback(1), scoring(scores, asynchronous=False)]
    return Run(copy.deepcopy(config), Path.cwd(), noted, callbacks).execute(run_dir, keep_source=True)[0]


@pytest.fixture(scope="module")
def longer():
    return compose([*INLINE, *SETTINGS, "total_steps=128"])[0]


@pytest.fixture(scope="module")
def stored(longer, tmp_path_factory):
    """A finished run, whose evaluations have scored 1, 9, and then less."""
    return start(dataclasses.replace(longer, total_steps=96), [1, 9, 2, 2], tmp_path_factory.mktemp("stored"))


@pytest.fixture
def resume(stored, longer):
    """Copy the stored run, and return a function that goes on with it. Its evaluations score 3."""
    shutil.copytree(stored.run_dir, RUN)
    return lambda: start(longer, [3] * 9)


def lines_of(path):
    return path.read_bytes().splitlines(keepends=True)


def insert_line(path, number, line):
    lines = lines_of(path)
    lines.insert(number, line)
    path.write_bytes(b"".join(lines))


def lose_last_checkpoint(stored):
    (RUN / f"checkpoints/rl_model_{stored.steps}_steps.safetensors").unlink()


@pytest.mark.parametrize(
    ("name", "number", "line"),
    [
        ("episodes.csv", 9, b"\n"),
        ("episodes.csv", 3, b'0,0.001,0,5.0,5,"\n'),
        ("metrics.jsonl", 0, b'{"ste\n'),
        ("metrics.jsonl", 1, b'{"note": "x"}\n'),
    ],
)
def test_a_damaged_row_is_kept_with_a_warning_and_so_are_the_rows_after_it(resume, name, number, line, caplog):
    insert_line(RUN / name, number, line)
    before = (RUN / name).read_bytes()
    assert resume().status == "finished"
    assert (RUN / name).read_bytes().startswith(before)
    assert f"{name} has 1 damaged row(s)" in caplog.text


def test_what_is_cut_from_a_log_is_set_aside(stored, resume):
    lose_last_checkpoint(stored)
    resume()
    for name in ("episodes.csv", "metrics.jsonl"):
        cut = (RUN / f"set_aside/{name}.1").read_bytes()
        before = (stored.run_dir / name).read_bytes()
        assert cut and before.endswith(cut)
        assert (RUN / name).read_bytes().startswith(before.removesuffix(cut))
    with np.load(RUN / "set_aside/evaluations.npz.1") as cut_evaluations:
        assert cut_evaluations["timesteps"].tolist() == [stored.steps]


def test_a_lost_header_is_written_again(resume):
    (RUN / "episodes.csv").write_bytes(b"".join(lines_of(RUN / "episodes.csv")[1:]))
    result = resume()
    assert [row["return"] for row in episodes_of(RUN)] == ["5.0"] * result.episodes


def test_a_finished_run_without_its_checkpoints_is_refused(resume):
    shutil.rmtree(RUN / "checkpoints")
    before = contents_of(RUN)
    with pytest.raises(ConfigError, match="checkpoints are gone"):
        resume()
    assert contents_of(RUN) == before


def test_a_run_that_was_killed_before_its_first_checkpoint_starts_again_and_its_files_are_set_aside(stored, resume):
    shutil.rmtree(RUN / "checkpoints")
    (RUN / "summary.json").unlink()
    assert resume().episodes == len(episodes_of(RUN))
    for name in ("episodes.csv", "metrics.jsonl", "config.yaml", "evaluations.npz"):
        assert (RUN / f"set_aside/{name}.1").read_bytes() == (stored.run_dir / name).read_bytes()


def test_a_damaged_record_of_versions_counts_as_lost(resume):
    (RUN / "versions.json").write_text("[]")
    assert resume().status == "finished"


def test_a_folder_of_a_newer_format_is_refused(resume):
    (RUN / "versions.json").write_text('{"format": 99, "presets": 2}')
    before = contents_of(RUN)
    with pytest.raises(ConfigError, match="Upgrade"):
        resume()
    assert contents_of(RUN) == before


def test_a_damaged_best_model_is_warned_of_and_the_next_evaluation_replaces_it(stored, resume, caplog):
    os.truncate(RUN / "checkpoints/best_model.safetensors", 100)
    resume()
    assert "best_model.safetensors is damaged" in caplog.text
    assert (
        pipeline.load_policy(RUN, checkpoint="best").weights_version
        > pipeline.load_policy(stored.run_dir).weights_version
    )


def test_the_best_model_outlives_the_note_of_its_score(resume):
    best = RUN / "checkpoints/best_model.safetensors"
    before = best.read_bytes()
    best.with_name("best_model_info.txt").unlink()
    resume()
    assert best.read_bytes() == before


def test_another_runs_evaluations_at_the_same_paths_are_set_aside():
    for run_dir, score in (("first", 9), ("second", 1)):
        evaluation = scoring([score], log_path="shared", best_model_save_path="shared")
        train(evaluation, "total_steps=32", run_dir=run_dir)
    with np.load("shared/set_aside/evaluations.npz.1") as first:
        assert (first["results"].tolist(), evaluations("shared")["results"]) == ([[9]], [[1]])
    assert Path("shared/set_aside/best_model.safetensors.1").exists()


def test_a_refused_run_leaves_no_folder():
    def talkative():
        env = Paid()
        env.action_space = Text(5)
        return env

    with pytest.raises(PipelineError, match="Text"):
        train([], env=talkative, run_dir="runs/today/run")
    assert list(Path().iterdir()) == []


def test_a_resume_that_fails_to_start_keeps_the_earlier_summary(stored, resume, longer):
    with pytest.raises(ZeroDivisionError):
        Run(copy.deepcopy(longer), Path.cwd(), lambda: 1 / 0).execute(RUN)
    assert (stored.run_dir / "summary.json").read_bytes() in contents_of(RUN).values()


def saved_again(path, content, chance):
    """Return a file's content as another program might save it."""
    if path.suffix == ".safetensors":
        return safetensors.torch.save(safetensors.torch.load(content))
    if path.suffix == ".npz":
        archive = io.BytesIO()
        with np.load(io.BytesIO(content)) as arrays:
            np.savez_compressed(archive, **arrays)
        return archive.getvalue()
    forms = [codecs.BOM_UTF8 + content.replace(b"\n", b"\r\n"), content.rstrip(), content.replace(b",", b";")]
    return chance.choice(forms)


def damage(path, chance):
    content = path.read_bytes()
    lines = lines_of(path) or [b""]
    number = chance.randrange(len(lines))
    place = chance.randrange(len(content) + 1)
    how = chance.choice(["missing", "cut", "saved again", "line lost", "line replaced", "byte added"])
    if how == "missing":
        path.unlink()
    elif how == "cut":
        path.write_bytes(content[:place])
    elif how == "saved again":
        path.write_bytes(saved_again(path, content, chance))
    elif how == "byte added":
        path.write_bytes(content[:place] + chance.choice([b'"', b"\0", b"\n", b"\xe9", b"9"]) + content[place:])
    else:
        lines[number] = b"" if how == "line lost" else chance.choice([b"\n", b"[]\n", b'{"note": "x"}\n', b"\0\0"])
        path.write_bytes(b"".join(lines))


def scores_in(path):
    """Return the steps and results in an archive of evaluations, or nothing if it is damaged."""
    try:
        with np.load(io.BytesIO(path.read_bytes())) as arrays:
            arrays = dict(arrays)
        return set(zip(arrays["timesteps"].tolist(), map(tuple, arrays["results"].tolist()), strict=True))
    except Exception:
        return set()


def rows_in(name):
    """Count the lines of a log and of all that was set aside from it."""
    return Counter(line.rstrip(b"\n") for path in RUN.rglob(f"{name}*") for line in lines_of(path))


# For a longer search, set DAMAGE_SEEDS=1000.
@pytest.mark.parametrize("seed", range(int(os.environ.get("DAMAGE_SEEDS", "10"))))
def test_after_any_damage_a_run_goes_on_or_is_refused_and_nothing_is_gone(stored, resume, seed):
    chance = random.Random(seed)
    if chance.random() < 0.5:  # as after a kill
        lose_last_checkpoint(stored)
        (RUN / "summary.json").unlink()
    for path in chance.sample(sorted(path for path in RUN.rglob("*") if path.is_file()), chance.randint(1, 5)):
        damage(path, chance)
    before = contents_of(RUN)
    rows = {name: rows_in(name) for name in ("episodes.csv", "metrics.jsonl")}
    scores = scores_in(RUN / "evaluations.npz")

    try:
        result = resume()
    except ConfigError:
        assert contents_of(RUN) == before
        return

    assert (result.status, result.steps >= 128, summary_of(RUN)["steps"]) == ("finished", True, result.steps)
    assert read_run("run", RUN, points=10).status == "finished"
    assert {name: rows[name] - rows_in(name) for name in rows} == {name: Counter() for name in rows}
    assert scores <= set().union(*map(scores_in, RUN.rglob("evaluations.npz*")))
    after = contents_of(RUN).values()
    assert [path for path in before if path.suffix == ".safetensors" and before[path] not in after] == []
