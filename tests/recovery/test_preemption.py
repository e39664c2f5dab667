"""One command on one folder, ended in every way that a scheduler ends it, and given again each time."""

import signal
from contextlib import suppress
from types import SimpleNamespace

import psutil
import pytest

from tests.callbacks.subjects import saved_steps
from tests.recovery.commands import CLEAN_UP_SECONDS, is_alive, kill_all, simulators_of, training
from tests.support.running import (
    DEADLINE_SECONDS,
    arena_of,
    episodes_of,
    eventually,
    holders_of,
    metrics_of,
    summary_of,
)

COMMAND = "env.factory=tests.recovery.subjects:Detached", "total_steps=null", f"max_seconds={10 * DEADLINE_SECONDS}"
SIGNALS = [signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM]
# The kill is not last, so that a start follows it.
ENDINGS = [signal.SIGUSR1, signal.SIGUSR2, signal.SIGKILL, signal.SIGTERM]


def checkpoints_of(run_dir):
    return saved_steps(run_dir / "checkpoints", "rl_model")


def rows_of(run_dir):
    with suppress(FileNotFoundError):
        return (run_dir / "episodes.csv").read_text().count("\n")
    return 0


def start_and_end(folder, number):
    """SIGKILL goes to the main process alone, once it has saved by the clock and logged more. Others go to all."""
    run_dir, killed = folder / "run", number == signal.SIGKILL
    start = SimpleNamespace(before=checkpoints_of(run_dir))
    (folder / "simulators").write_text("")
    with training(folder, *COMMAND, *["recovery.checkpoint_seconds=1.5"] * killed) as main:

        def wait_for(condition):
            met = eventually(lambda: main.poll() is not None or condition())
            assert met and main.poll() is None, (folder / "output").read_text()

        wait_for(lambda: "Training " in (folder / "output").read_text())
        if killed:
            wait_for(lambda: checkpoints_of(run_dir) != start.before)
        rows = rows_of(run_dir)
        wait_for(lambda: rows_of(run_dir) > rows + 20)
        own, simulators, arena = main.children(recursive=True), simulators_of(folder), arena_of(main)
        try:
            assert simulators and holders_of(arena)
            # The simulators are spared, so that it is the run that has to end them.
            for process in [main] if killed else [main, *set(own) - set(simulators)]:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(number)
            start.status = main.wait(DEADLINE_SECONDS)
            eventually(lambda: not any(map(is_alive, own + simulators)), CLEAN_UP_SECONDS)
            start.survivors = [process.cmdline() for process in own + simulators if is_alive(process)]
        finally:
            kill_all(own + simulators)
    start.output, start.after = (folder / "output").read_text(), checkpoints_of(run_dir)
    start.shared_memory, start.summary = holders_of(arena), None if killed else summary_of(run_dir)
    return start


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("preempted")


@pytest.fixture(scope="module")
def starts(folder):
    return {number: start_and_end(folder, number) for number in ENDINGS}


@pytest.mark.parametrize("number", SIGNALS, ids=lambda number: number.name)
def test_a_signal_to_every_process_is_an_interruption_and_no_fault(starts, number):
    start = starts[number]
    assert (start.status, start.summary["status"], start.summary["restarts"]) == (128 + number, "interrupted", 0)


@pytest.mark.parametrize("number", SIGNALS, ids=lambda number: number.name)
def test_it_gives_one_checkpoint(starts, number):
    start = starts[number]
    assert set(start.after) - set(start.before) == {start.summary["steps"]}


@pytest.mark.parametrize("number", ENDINGS[1:], ids=lambda number: f"before {number.name}")
def test_the_same_command_resumes_from_the_newest_checkpoint(starts, number):
    start = starts[number]
    (line,) = [line for line in start.output.splitlines() if "Resuming from" in line]
    assert f" {start.before[-1]:,} steps" in line
    assert start.after[-1] > start.before[-1]


@pytest.mark.parametrize("number", ENDINGS, ids=lambda number: number.name)
def test_no_process_is_left_though_the_simulators_have_sessions_of_their_own(starts, number):
    assert starts[number].survivors == []


@pytest.mark.parametrize("number", ENDINGS, ids=lambda number: number.name)
def test_no_shared_memory_is_left(starts, number):
    assert starts[number].shared_memory == []


def test_the_episodes_that_a_kill_undid_are_not_logged(starts, folder):
    rows = episodes_of(folder / "run")
    steps = [int(row["steps"]) for row in rows]
    assert (len(rows), steps) == (starts[ENDINGS[-1]].summary["episodes"], sorted(steps))


@pytest.mark.parametrize("total", ["steps", "seconds", "updates", "episodes"])
def test_the_totals_of_the_metrics_never_go_back(starts, folder, total):
    values = [row[total] for row in metrics_of(folder / "run")]
    assert values == sorted(values)
