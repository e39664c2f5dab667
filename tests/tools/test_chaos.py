"""A short series of faults, and proof that the chaos tool's checks can fail."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from stress import audit
from stress.faults import Kind, draw_faults
from stress.launch import Failure

from tests.support.forking.popen import forked_scripts
from tests.support.running import ROOT, train_inline


def test_a_run_gets_over_one_fault_of_each_kind_and_learns(tmp_path):
    argv = [sys.executable, "-m", "stress.chaos", "--faults", str(len(Kind)), "--seed", "0"]
    variables = {**os.environ, "PYTHONPATH": str(ROOT / "tools"), "TMPDIR": str(tmp_path)}
    with forked_scripts():
        tool = subprocess.Popen(argv, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    with tool:
        try:
            output, _ = tool.communicate()
        finally:
            tool.send_signal(signal.SIGTERM)  # after a timeout, so that it ends its runs
    assert (tool.returncode, output.splitlines()[-1]) == (0, "Passed."), output


def test_a_seed_fixes_the_faults():
    assert draw_faults(200, seed=1) == draw_faults(200, seed=1) != draw_faults(200, seed=2)


def test_the_shortest_full_series_has_every_kind():
    assert {fault.kind for fault in draw_faults(len(Kind), seed=0)} == set(Kind)


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return train_inline(None, "callbacks=[]", "total_steps=256", run_dir=tmp_path_factory.mktemp("run")).run_dir


@pytest.fixture
def run_dir(sound):
    return shutil.copytree(sound, Path("run"))


def test_a_sound_run_passes_the_audit(sound, run_dir):
    assert (audit.check_checkpoints(run_dir), audit.check_logs(run_dir) > 1) == (1, True)
    audit.check_same_training(run_dir, sound)


@pytest.mark.parametrize("name", ["metrics.jsonl", "episodes.csv"])
@pytest.mark.parametrize("length", [None, 5], ids=["twice", "broken"])
def test_a_bad_row_is_found(run_dir, name, length):
    text = (run_dir / name).read_text()
    (run_dir / name).write_text(f"{text}{text.splitlines()[-1][:length]}\n")
    with pytest.raises(Failure, match="row"):
        audit.check_logs(run_dir)


def test_an_unreadable_checkpoint_is_found(run_dir):
    (path,) = (run_dir / "checkpoints").iterdir()
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(Failure, match="unreadable"):
        audit.check_checkpoints(run_dir)


def test_other_weights_are_found(sound):
    other = train_inline(None, "callbacks=[]", "total_steps=256", "algo.lr=1e-5").run_dir
    with pytest.raises(Failure, match="undisturbed"):
        audit.check_same_training(other, sound)
