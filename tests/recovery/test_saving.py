"""Checkpoints by the clock, checkpoints that are damaged, and a disk that takes no more."""

import errno
import logging
import os
import resource
import shutil
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import torch

import pipeline
from pipeline import ConfigError, PipelineError
from pipeline.callbacks import CheckpointCallback
from pipeline.cli import eval as eval_command
from tests.callbacks.subjects import UPDATE, AtStart, saved_steps, train
from tests.recovery.subjects import Script
from tests.support.running import OnStep, contents_of, episodes_of, summary_of
from tests.support.toys import Paid

ALWAYS = "recovery.checkpoint_seconds=1e-6"
LARGE, LARGEST_FILE = "model.hidden=[256,256]", 300_000  # a checkpoint is larger, and no log is
DAMAGE = {
    "cut short": lambda content: content[: len(content) // 2],
    "empty": lambda content: b"",
    "one bit flipped": lambda content: content[:-1] + bytes([content[-1] ^ 1]),
}


def checkpoints():
    return saved_steps("run/checkpoints", "rl_model")


def path_of(steps):
    return Path(f"run/checkpoints/rl_model_{steps}_steps.safetensors")


def damage(steps, how="cut short"):
    path_of(steps).write_bytes(DAMAGE[how](path_of(steps).read_bytes()))


def warnings_of(caplog):
    return "\n".join(record.getMessage() for record in caplog.records if record.levelname == "WARNING")


def test_the_clock_keeps_its_last_two_checkpoints():
    seen = OnStep(lambda _: checkpoints())
    train(seen, ALWAYS, "total_steps=256")
    assert seen.seen[-1] == [192, 224]


def test_the_clock_never_deletes_a_callbacks_checkpoint():
    train(CheckpointCallback(2 * UPDATE), ALWAYS, "total_steps=256")
    assert set(checkpoints()) >= {64, 128, 192, 256}


def test_the_clocks_checkpoints_do_not_pile_up_over_resumes():
    for steps in (128, 256, 384):
        train([], ALWAYS, f"total_steps={steps}")
    assert len(set(checkpoints()) - {128, 256, 384}) <= 2


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return train(CheckpointCallback(1), env=Paid, run_dir=tmp_path_factory.mktemp("run")).run_dir


@pytest.fixture
def steps(trained):
    """Those of the checkpoints in a copy of a run that has several."""
    shutil.copytree(trained, "run")
    return checkpoints()


@pytest.mark.parametrize("how", DAMAGE)
def test_a_damaged_checkpoint_is_set_aside_with_a_warning_and_the_one_before_is_used(steps, how, caplog):
    damage(steps[-1], how)
    start = AtStart(lambda callback: callback.num_time_steps)
    train(start, "total_steps=256", env=Paid)
    assert start.seen == steps[-2]
    assert path_of(steps[-1]).name in warnings_of(caplog)
    assert [path.name for path in Path("run/checkpoints").glob("*.damaged")] == [f"{path_of(steps[-1]).name}.damaged"]


def test_the_logs_are_cut_back_to_the_checkpoint_that_is_used(steps):
    damage(steps[-1])
    damage(steps[-2])
    result = train([], "total_steps=256", env=Paid)
    logged = [int(row["steps"]) for row in episodes_of(result.run_dir)]
    assert (len(logged), logged) == (result.episodes, sorted(logged))


def test_a_finished_run_whose_last_checkpoint_is_damaged_is_finished_again(steps):
    damage(steps[-1])
    result = train(CheckpointCallback(1), env=Paid)
    assert pipeline.load_policy("run", checkpoint=result.steps).act([0.0, 0.0]).action in (0, 1)


def test_a_run_with_no_sound_checkpoint_is_refused_and_left_as_it_is(steps):
    for each in steps:
        damage(each)
    before = contents_of(Path("run"))
    with pytest.raises(ConfigError, match="damaged"):
        train([], "total_steps=256", env=Paid)
    assert contents_of(Path("run")) == before


def test_load_policy_falls_back_with_a_warning_and_changes_nothing(steps, caplog):
    damage(steps[-1])
    before = contents_of(Path("run"))
    ours, theirs = (pipeline.load_policy("run", checkpoint=which).model.state_dict() for which in ("last", steps[-2]))
    assert all(torch.equal(ours[name], theirs[name]) for name in theirs)
    assert path_of(steps[-1]).name in warnings_of(caplog)
    assert contents_of(Path("run")) == before


def test_eval_falls_back_with_a_warning(steps, caplog, capsys):
    damage(steps[-1])
    eval_command.main(["run", "--episodes", "1"])
    assert "Mean return 5.00" in capsys.readouterr().out
    assert path_of(steps[-1]).name in warnings_of(caplog)


def test_a_damaged_checkpoint_that_is_asked_for_by_its_steps_is_refused(steps):
    damage(steps[-1])
    with pytest.raises(ConfigError, match="damaged"):
        pipeline.load_policy("run", checkpoint=steps[-1])


@contextmanager
def full_disk(largest_file=LARGEST_FILE):
    """A write past the limit fails part of the way through, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("by", ["the clock", "a callback"])
def test_a_periodic_save_that_fails_is_warned_of_and_costs_nothing(by, caplog):
    seen = []

    def play(_):
        yield
        seen.append(contents_of(Path("run/checkpoints")))
        with full_disk():
            for _ in range(4):
                yield
        seen.append(contents_of(Path("run/checkpoints")))

    saving = ([], ALWAYS) if by == "the clock" else (CheckpointCallback(1, keep_last=1), "seed=0")
    result = train([Script(play), saving[0]], saving[1], LARGE, "total_steps=1000")
    assert seen[0] == seen[1] != {}
    assert "File too large" in warnings_of(caplog)
    assert (result.status, checkpoints()[-1]) == ("stopped", 6 * UPDATE)


def test_a_log_that_takes_no_more_is_warned_of_once_and_keeps_whole_rows(caplog):
    def long_rows():
        return Paid(length=20, info={"note": "x" * 40})  # most updates have no episode

    train([], "env.log_keys=[note]", env=long_rows)
    with Path("run/episodes.csv").open("a") as file:
        while file.tell() < LARGEST_FILE - 50:
            file.write("0,0,0,20,20,x\n")
    with full_disk():
        result = train([], "env.log_keys=[note]", "total_steps=512", env=long_rows)
    assert (result.status, warnings_of(caplog).count("episodes.csv")) == ("finished", 1)
    assert all(row["note"] in ("x", "x" * 40) for row in episodes_of(result.run_dir))


def test_a_final_save_that_fails_fails_the_run_and_the_one_before_is_resumed():
    train([], LARGE, "total_steps=64")
    with ExitStack() as stack, pytest.raises(PipelineError, match=r"(?s)checkpoint.*File too large"):
        train(AtStart(lambda _: stack.enter_context(full_disk())), LARGE, "total_steps=128")
    assert (summary_of(Path("run"))["status"], list(Path("run/checkpoints").iterdir())) == ("failed", [path_of(64)])
    start = AtStart(lambda callback: callback.num_time_steps)
    assert (train(start, LARGE, "total_steps=128").status, start.seen) == ("finished", 64)


@pytest.mark.parametrize("keep_last", [1, 2])
def test_keep_last_spares_the_last_resumable_checkpoint_while_only_those_of_mid_round_fit(keep_last):
    settings = "deterministic=true", "total_steps=256", "model.hidden=[64,64]"

    def fill_disk(callback):
        if callback.n_calls == 2:
            stack.enter_context(full_disk(path_of(UPDATE).stat().st_size - 10_000))

    with ExitStack() as stack, pytest.raises(PipelineError, match="File too large"):
        train([OnStep(fill_disk), CheckpointCallback(1, keep_last=keep_last)], *settings)
    start = AtStart(lambda callback: callback.num_time_steps)
    train(start, *settings)
    assert start.seen == UPDATE


def test_a_checkpoint_that_cannot_be_read_is_an_error_and_is_left_alone(steps):
    newest = path_of(steps[-1])
    newest.unlink()
    newest.symlink_to(newest.name)  # every open fails, even for root
    with pytest.raises(ConfigError, match=f"cannot be read: {os.strerror(errno.ELOOP)}"):
        train([], "total_steps=256", env=Paid)
    with pytest.raises(ConfigError, match="cannot be read"):
        pipeline.load_policy("run")
    assert newest.is_symlink()


def test_a_damaged_checkpoint_does_not_replace_an_earlier_one_or_hide_a_sound_one_of_its_step(steps):
    newest = path_of(steps[-1])
    shutil.copy(newest, newest.with_name(f"own_{steps[-1]}_steps.safetensors"))
    Path(f"{newest}.damaged").write_bytes(b"earlier")
    damage(steps[-1])
    start = AtStart(lambda callback: callback.num_time_steps)
    train(start, "total_steps=192", env=Paid)
    assert start.seen == steps[-1]
    assert b"earlier" in contents_of(Path("run")).values()


def test_a_run_resumes_in_a_folder_whose_name_is_not_utf_8(capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])  # pytest-xdist cannot send a captured log with such a name
    run_dir = os.fsdecode(b"caf\xe9")
    for steps in (64, 128):
        train([], "callbacks=[tensorboard]", f"total_steps={steps}", run_dir=run_dir)
    assert Path(run_dir, "train.log").read_text().count("Starting") == 2
    assert "Logging error" not in capsys.readouterr().err
