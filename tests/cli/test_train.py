import json
import os
import pty
import re
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.running import (
    DEADLINE_SECONDS,
    INLINE,
    PIPELINE,
    SMALL,
    command,
    environ,
    episodes_of,
    summary_of,
)

ESCAPE = "\x1b["
OWN_MODULE = """
from pathlib import Path
from tests.support.toys import Paid

def make(pay_file):
    return Paid(pay=float(Path(pay_file).read_text()))
"""


@pytest.fixture(scope="module")
def piped(tmp_path_factory):
    """A run of a module in the working directory, with its output in a pipe."""
    folder = tmp_path_factory.mktemp("piped")
    (folder / "own.py").write_text(OWN_MODULE)
    (folder / "pay").write_text("3")
    overrides = ["env=gym", "env.factory=own:make", "+env.kwargs.pay_file=${hydra:runtime.cwd}/pay"]
    done = command("train", *SMALL, *overrides, "hydra.job.chdir=true", cwd=folder)
    assert done.returncode == 0, done.stderr
    (summary,) = folder.rglob("summary.json")
    return done, summary.parent


def test_actors_find_a_module_of_the_launch_directory_and_get_resolved_kwargs(piped):
    assert {float(row["return"]) for row in episodes_of(piped[1])} == {15}


def test_the_last_line_says_where_the_results_are(piped):
    done, run_dir = piped
    assert str(run_dir) in done.stdout.splitlines()[-1]


def test_a_good_run_writes_nothing_to_standard_error(piped):
    assert piped[0].stderr == ""


def test_progress_in_a_pipe_is_plain_lines(piped):
    output = piped[0].stdout
    assert re.search(r"episodes, mean return 15.00 \| .*predictions/s.*updates/s.*1 actor.*bottleneck: \w+\n", output)
    assert ESCAPE not in output


def test_progress_on_a_terminal_is_a_live_display_that_gives_the_cursor_back():
    ours, theirs = pty.openpty()
    terminal = {"PATH": os.environ["PATH"], "PYTHONPATH": environ()["PYTHONPATH"], "TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen([*PIPELINE, "train", *SMALL], stdin=theirs, stdout=theirs, env=terminal) as process:
        os.close(theirs)
        output = b""
        with open(ours, "rb", buffering=0) as screen, suppress(OSError):  # noqa: PTH123
            while chunk := screen.read(4096):
                output += chunk
        assert process.wait(DEADLINE_SECONDS) == 0
    shown = output.decode()
    assert shown.index(f"{ESCAPE}?25l") < shown.index("100%") < shown.rindex(f"{ESCAPE}?25h")


@pytest.mark.parametrize(
    ("overrides", "said"),
    [
        ("totl_steps=1", "totl_steps"),
        ("algo.gamma=2", "algo.gamma=2"),
        ("env=cartpool", "cartpole"),
        ("env=gym env.id=CartPoel-v1", "Did you mean CartPole-v1"),
        ("env=gym env.factory=tests.support.toys:OldStep topology.actors=1", "terminated, truncated"),
    ],
)
def test_a_mistake_gets_a_short_message_and_no_traceback(overrides, said):
    done = command("train", *overrides.split())
    assert done.returncode == 1
    assert said in done.stderr
    assert "Traceback" not in done.stderr


def test_help_lists_the_presets_and_the_settings():
    shown = command("train", "--help").stdout
    assert "cartpole_novel" in shown
    assert "total_steps" in shown


def test_a_sweeps_folders_are_named_by_what_varies_and_nothing_carries_over():
    fixed = ["topology.inline=True", "total_steps=1"]
    done = command("train", "-m", "max_seconds=500,600", "seed=1,2", *fixed, "hydra.sweep.dir=sweep")
    assert done.returncode == 0, done.stderr
    weights = {
        path.parent.name: summary_of(path.parent)["weights_sha256"] for path in Path().glob("sweep/*/summary.json")
    }
    names = [f"max_seconds={limit},seed={seed}" for limit in (500, 600) for seed in (1, 2)]
    assert sorted(weights) == names
    assert weights[names[0]] == weights[names[2]] != weights[names[1]] == weights[names[3]]


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """Three jobs in real processes. The second one's environment raises."""
    folder = tmp_path_factory.mktemp("sweep")
    overrides = ["env=gym", "env.factory=tests.support.mishaps:broken_on_request", "+env.kwargs.broken=0,1,false"]
    return command("train", "-m", *SMALL, *overrides, "hydra.sweep.dir=.", cwd=folder), folder


def test_a_sweep_goes_on_after_a_failed_job_and_each_job_has_its_summary(sweep):
    summaries = sorted(sweep[1].glob("*/summary.json"), key=lambda path: path.stat().st_mtime_ns)
    assert [json.loads(path.read_text())["status"] for path in summaries] == ["finished", "failed", "finished"]


def test_a_sweep_with_a_failed_job_exits_with_an_error_and_its_cause(sweep):
    assert sweep[0].returncode != 0
    assert "the reactor overheated" in sweep[0].stderr


def test_a_sweep_jobs_log_holds_no_other_jobs_lines(sweep):
    assert [log.read_text().count("Results are in") for log in sweep[1].glob("*/train.log")] == [1, 1, 1]


def test_a_sweep_goes_on_after_a_refused_job():
    done = command("train", "-m", *INLINE, "algo.gamma=2,0.9", "hydra.sweep.dir=sweep")
    assert done.returncode != 0
    assert "Traceback" not in done.stderr
    assert "finished" in [summary_of(path.parent)["status"] for path in Path().glob("sweep/*/summary.json")]
    assert len([path for path in Path("sweep").iterdir() if path.is_dir()]) == 1
