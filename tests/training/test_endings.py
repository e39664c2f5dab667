"""However a run ends, it says why, and leaves no process and no shared memory."""

import functools
import os
import signal
import subprocess
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

import pipeline
from tests.recovery.commands import CLEAN_UP_SECONDS, is_alive
from tests.support.forking.popen import cold_starts
from tests.support.running import (
    DEADLINE_SECONDS,
    PIPELINE,
    SMALL,
    arena_of,
    environ,
    eventually,
    holders_of,
    summary_of,
)


class Run:
    """Two actors of two environments each, which train until something ends them."""

    def __init__(self, folder, overrides):
        self.folder, self.run_dir = folder, folder / "run"
        arguments = [
            *SMALL,
            *["env=gym", "env.factory=tests.support.mishaps:Accident", "hydra.run.dir=run", "total_steps=null"],
            *["topology.actors=2", "topology.envs_per_actor=2", f"max_seconds={DEADLINE_SECONDS}", *overrides],
        ]
        with (folder / "stderr").open("w") as stderr:
            self.main = psutil.Popen(
                [*PIPELINE, "train", *arguments],
                cwd=folder,
                env=environ(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=stderr,
                start_new_session=True,
            )
        self.family = []

    @property
    def stderr(self):
        return (self.folder / "stderr").read_text()

    def wait_for(self, condition):
        assert eventually(lambda: self.main.poll() is not None or condition()), self.stderr
        assert self.main.poll() is None, self.stderr

    def has_trained(self):
        episodes = self.run_dir / "episodes.csv"
        return episodes.exists() and episodes.read_text().count("\n") > 1

    def is_blocked(self):
        return (self.folder / "blocked").exists()

    def has_a_worker(self):
        return bool(self.main.children())

    def worker(self, role, number):
        return next(child for child in self.main.children() if f" {role} {number} " in " ".join(child.cmdline()))

    def trigger(self):
        (self.folder / "now").touch()

    def ctrl_c(self):
        os.killpg(self.main.pid, signal.SIGINT)

    def signal_all(self, number):
        for process in [self.main, *self.family]:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    def once_blocked(self, act):
        self.trigger()
        self.wait_for(self.is_blocked)
        act()

    def go_through(self, scenario):
        try:
            self.wait_for(lambda: scenario.when(self))
            self.family, self.arena = self.main.children(recursive=True), arena_of(self.main)
            assert holders_of(self.arena)
            scenario.act(self)
            self.status = self.main.wait(DEADLINE_SECONDS)
            eventually(lambda: not any(map(is_alive, self.family)), CLEAN_UP_SECONDS)
            self.survivors = [process.cmdline() for process in self.family if is_alive(process)]
            self.shared_memory = holders_of(self.arena)
        finally:
            self.signal_all(signal.SIGKILL)

    def environments(self, state):
        return sorted(int(mark.name[3]) for mark in self.folder.glob(f"env*.{state}"))


@dataclass(frozen=True)
class Scenario:
    act: Callable[[Run], None]
    override: str | None = None
    when: Callable[[Run], bool] = Run.has_trained
    cold: bool = False  # its processes are new interpreters, which take time to start


SCENARIOS = {
    "Ctrl-C": Scenario(Run.ctrl_c),
    "SIGTERM to every process": Scenario(lambda run: run.signal_all(signal.SIGTERM)),
    "Ctrl-C as the first worker starts": Scenario(Run.ctrl_c, when=Run.has_a_worker, cold=True),
    "Ctrl-C in a slow build": Scenario(Run.ctrl_c, "+env.kwargs.slow_start=true", Run.is_blocked),
    "Ctrl-C in a blocked step": Scenario(lambda run: run.once_blocked(run.ctrl_c), "+env.kwargs.mishap=block"),
    "exception": Scenario(Run.trigger, "+env.kwargs.mishap=raise"),
    "sys.exit": Scenario(Run.trigger, "+env.kwargs.mishap=exit"),
    "os._exit(0)": Scenario(Run.trigger, "+env.kwargs.mishap=vanish"),
    "segfault": Scenario(Run.trigger, "+env.kwargs.mishap=segfault"),
    "actor killed": Scenario(lambda run: run.worker("actor", 0).kill()),
    "predictor killed": Scenario(lambda run: run.worker("predictor", 0).kill()),
    "main killed": Scenario(lambda run: run.main.kill()),
    "main killed in a deadlocked step": Scenario(
        lambda run: run.once_blocked(run.main.kill), "+env.kwargs.mishap=block_in_c"
    ),
}
INTERRUPTIONS = {name: signal.SIGINT for name in SCENARIOS if name.startswith("Ctrl-C")}
INTERRUPTIONS["SIGTERM to every process"] = signal.SIGTERM
CAUSES = {
    "exception": ["actor 0", "Traceback", Path("support", "mishaps.py"), "the reactor overheated", "environment 1"],
    "sys.exit": ["actor 0", "SystemExit: 3"],
    "os._exit(0)": ["actor 0", "exited with status 0"],
    "segfault": ["actor 0", "SIGSEGV"],
    "actor killed": ["actor 0", "SIGKILL"],
    "predictor killed": ["predictor 0", "SIGKILL"],
}
ACTOR_0_IS_LOST = ["os._exit(0)", "segfault", "actor killed", "main killed in a deadlocked step"]


@pytest.fixture(scope="module")
def ended(tmp_path_factory):
    """Each scenario is run once, for all the tests that look at it."""

    @functools.cache
    def after(name):
        scenario = SCENARIOS[name]
        with cold_starts() if scenario.cold else nullcontext():
            run = Run(tmp_path_factory.mktemp("ending"), [scenario.override] if scenario.override else [])
        run.go_through(scenario)
        return run

    return after


@pytest.mark.parametrize("name", SCENARIOS)
def test_no_worker_or_simulator_is_left(ended, name):
    assert ended(name).survivors == []


@pytest.mark.parametrize("name", SCENARIOS)
def test_no_shared_memory_is_left(ended, name):
    assert ended(name).shared_memory == []


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_environment_of_a_live_actor_is_closed(ended, name):
    assert ended(name).environments("open") == ([0, 1] if name in ACTOR_0_IS_LOST else [])


@pytest.mark.parametrize("name", INTERRUPTIONS)
def test_an_interrupted_run_exits_with_128_plus_the_signal(ended, name):
    assert ended(name).status == 128 + INTERRUPTIONS[name]


@pytest.mark.parametrize("name", INTERRUPTIONS)
def test_an_interrupted_runs_summary_names_the_signal(ended, name):
    summary = summary_of(ended(name).run_dir)
    assert (summary["status"], summary["reason"]) == ("interrupted", INTERRUPTIONS[name].name)


@pytest.mark.parametrize("name", INTERRUPTIONS)
def test_an_interruption_prints_no_traceback(ended, name):
    assert "Traceback" not in ended(name).stderr


@pytest.mark.parametrize("name", ["Ctrl-C", "SIGTERM to every process", "Ctrl-C in a blocked step", *CAUSES])
def test_what_was_trained_is_saved(ended, name):
    run_dir = ended(name).run_dir
    steps = summary_of(run_dir)["steps"]
    assert steps > 0
    assert pipeline.load_policy(run_dir, checkpoint=steps).act([0.0, 0.0]).action in (0, 1)


@pytest.mark.parametrize("name", CAUSES)
def test_a_failed_run_exits_with_an_error(ended, name):
    assert 0 < ended(name).status < 128


@pytest.mark.parametrize("name", CAUSES)
def test_a_failures_cause_is_on_standard_error(ended, name):
    assert [word for word in CAUSES[name] if str(word) not in ended(name).stderr] == []


@pytest.mark.parametrize("name", CAUSES)
def test_a_failed_runs_summary_gives_the_cause(ended, name):
    summary = summary_of(ended(name).run_dir)
    assert summary["status"] == "failed"
    assert CAUSES[name][1] in summary["reason"]
