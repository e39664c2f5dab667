"""tools/scores on tiny tables, with real training processes."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from scoring.report import markdown
from scoring.run import Run
from scoring.table import Published, Row, find_table, read_rows, table_names
from scoring.trainers import TRAINERS

from pipeline.errors import ConfigError
from tests.support.forking.popen import forked_scripts
from tests.support.running import DEADLINE_SECONDS, ROOT, eventually, metrics_of, summary_of

TINY = "env=cartpole total_steps=null topology.inline=true env.num_envs=8 algo.batch_size=256 callbacks=[]"
QUICK = {"label": "Quick", "overrides": TINY, "seeds": [1], "minutes": 0.002}
SLOW_SECONDS = 3


def write_table(*rows):
    Path("tiny.yaml").write_text(yaml.safe_dump({"rows": list(rows)}))


def start(*arguments):
    argv = [sys.executable, "-m", "scoring", "tiny.yaml", "--output", "out", *arguments]
    variables = {**os.environ, "PYTHONPATH": str(ROOT / "tools")}
    with forked_scripts():
        return subprocess.Popen(argv, env=variables, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(tool):
    """Return the exit status, the table and the progress."""
    with tool:
        try:
            table, progress = tool.communicate(timeout=DEADLINE_SECONDS)
        finally:
            tool.terminate()
    return tool.returncode, table, progress


def test_a_row_may_be_scored_by_greedy_episodes_after_training():
    write_table({**QUICK, "evaluate": 3})
    status, table, progress = finish(start())
    assert status == 0, progress
    evaluation = json.loads(Path("out/Quick/seed1/evaluation_of_3.json").read_text())
    assert len(evaluation["returns"]) == 3
    label, score, *_ = table.splitlines()[2].strip("| ").split(" | ")
    assert (label, float(score)) == ("Quick (eval of 3)", pytest.approx(evaluation["mean_return"], abs=0.06))


def test_a_stopped_table_skips_its_finished_run_and_gives_the_other_the_time_that_it_has_left():
    write_table(QUICK, {**QUICK, "label": "Slow", "minutes": SLOW_SECONDS / 60})
    slow = Path("out/Slow/seed1")
    tool = start()
    eventually(lambda: (slow / "metrics.jsonl").exists() and metrics_of(slow))
    tool.terminate()
    status, table, _ = finish(tool)
    assert status == 128 + signal.SIGTERM
    assert "| Slow |  | 1: unfinished |" in table
    before = summary_of(slow)
    quick_log = Path("out/Quick/seed1.log").read_text()

    status, table, progress = finish(start())
    assert status == 0, progress
    assert Path("out/Quick/seed1.log").read_text() == quick_log
    after = summary_of(slow)
    assert before["steps"] < after["steps"]
    assert SLOW_SECONDS <= after["seconds"] < SLOW_SECONDS + before["seconds"]
    assert not (slow / "set_aside/config.yaml.1").exists()  # as a start from step 0 would leave it
    assert f"| {after['steps']:,} |" in table

    write_table({**QUICK, "minutes": 1})
    status, _, progress = finish(start("--no-train"))
    assert status == 1
    assert "was started with other settings" in progress


def test_a_row_that_fails_is_reported_and_the_next_is_trained():
    write_table({**QUICK, "label": "Typo", "overrides": "algo.lrr=1"}, QUICK, {**QUICK, "label": "Left out"})
    status, table, progress = finish(start("--rows", "Typo", "Q*", "--seeds", "7"))
    assert status == 1
    assert "lrr" in progress
    assert summary_of(Path("out/Quick/seed7"))["status"] == "finished"
    assert "Left out" not in table


def test_the_mean_and_spread_are_of_the_finished_seeds(tmp_path):
    row = Row("Task", "", [1, 2, 3], 5, published=[Published(0.5, "A paper", second_hand=True)])
    runs = [Run(row, seed, tmp_path) for seed in row.seeds]
    for run, status, score in zip(runs, ["finished", "stopped", "interrupted"], [1, 3, 9], strict=True):
        run.folder.mkdir(parents=True)
        summary = {"status": status, "mean_return": score, "steps": 1000 * score, "seconds": 60 * score}
        (run.folder / "summary.json").write_text(json.dumps(summary))
    expected = "| Task | 2.000 ± 1.414 | 1: 1.000, 2: 3.000, 3: unfinished | 0.5† (A paper) | 2,000 | 2.0 |"
    assert expected in markdown(runs).splitlines()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"minuets": 5}, "minuets"),
        ({"minutes": 0}, "Give a number above 0"),
        ({"seeds": [1, 1]}, "each once"),
        ({"trainer": "other"}, "Choose from pipeline, recurrent_ppo"),
        ({"overrides": "seed=3"}, "Use the row's `seeds`"),
        ({"overrides": "'env=gym"}, "not closed"),
        ({"label": "Quick"}, "Change one of the labels"),
        ({"published": [{"score": 1, "source": "A paper"}]}, "second_hand"),
    ],
)
def test_a_mistake_in_a_table_is_named(change, message):
    write_table(QUICK, {**QUICK, "label": "Other", **change})
    with pytest.raises(ConfigError, match=message):
        read_rows(Path("tiny.yaml"), TRAINERS)


@pytest.mark.parametrize("name", table_names())
def test_a_shipped_table_is_valid(name):
    assert read_rows(find_table(name), TRAINERS)
