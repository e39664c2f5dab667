"""Whatever ends a run or an actor, no engine, keeper or file of theirs is left."""

import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.recovery.commands import CLEAN_UP_SECONDS, is_alive, kill_all
from tests.support.running import DEADLINE_SECONDS, PIPELINE, SMALL, environ, eventually, summary_of

pytest.importorskip("vizdoom")

TRAIN = [
    *PIPELINE,
    "train",
    *SMALL,
    "env=vizdoom",
    "callbacks=[]",
    "hydra.run.dir=run",
    "total_steps=null",
    "topology.envs_per_actor=2",
    "recovery.max_restarts=2",
    "recovery.checkpoint_seconds=1",
]
OWNER = [sys.executable, "-c", "from pipeline.envs.vizdoom import make; env = make(); print(flush=True); input()"]


@contextmanager
def started(argv, folder, **pipes):
    (folder / "scratch").mkdir()
    variables = environ() | {"TMPDIR": str(folder / "scratch")}
    with psutil.Popen(argv, cwd=folder, env=variables, start_new_session=True, **pipes) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                kill_all([process, *process.children(recursive=True)])


def engines_of(owner):
    """By the instance's id, which is in the names of its files."""
    found = {}
    for process in owner.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if (words := process.cmdline())[:1] == ["./vizdoom"]:
                found[words[words.index("+viz_instance_id") + 1]] = process
    return found


def files_of(engines):
    return [path for name in engines for path in Path("/dev/shm").glob(f"ViZDoom*{name}")]


def frozen_in_start_up(owner, known=()):
    """An engine that cannot finish starting, so that its files still have their names."""
    new = eventually(lambda: {name: each for name, each in engines_of(owner).items() if name not in known})
    for engine in new.values():
        engine.suspend()
    assert files_of(new)
    return new


def assert_gone(processes, engines):
    assert eventually(lambda: not any(map(is_alive, processes)), CLEAN_UP_SECONDS)
    assert not files_of(engines)


def kill_actor_of(engines):
    actor = next(iter(engines.values())).parent()
    family = actor.children()
    actor.kill()
    assert_gone(family, engines)


def assert_tidy(folder):
    assert {path.name for path in folder.iterdir()} <= {"run", "scratch"}
    assert not list(folder.glob("scratch/*vizdoom*"))


def has_trained(folder):
    return any(folder.glob("run/checkpoints/*"))


def test_an_owner_that_is_killed_during_start_up_leaves_nothing(tmp_path):
    with started(OWNER, tmp_path, stdin=subprocess.PIPE) as owner:
        engines, family = frozen_in_start_up(owner), owner.children()
        owner.kill()
        assert_gone(family, engines)
    assert_tidy(tmp_path)


@pytest.mark.parametrize("everything", [False, True])
def test_an_owner_that_is_killed_later_leaves_nothing(tmp_path, everything):
    with started(OWNER, tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        owner.stdout.readline()
        engines, family = engines_of(owner), owner.children()
        assert len(engines) == 1
        kill_all([*family, owner] if everything else [owner])
        assert_gone(family, engines)
    assert_tidy(tmp_path)


def test_a_run_outlives_its_actors_and_saves_on_a_signal_to_every_process(tmp_path):
    with started(TRAIN, tmp_path, stdin=subprocess.DEVNULL) as main:
        assert eventually(lambda: has_trained(tmp_path))
        kill_actor_of(at_work := engines_of(main))
        kill_actor_of(frozen_in_start_up(main, known=at_work))
        assert eventually(lambda: len(engines := engines_of(main)) == 2 and not files_of(engines))
        engines, family = engines_of(main), main.children(recursive=True)
        for process in [*reversed(family), main]:
            process.send_signal(signal.SIGTERM)
        main.wait(DEADLINE_SECONDS)
        assert_gone(family, engines)
    summary = summary_of(tmp_path / "run")
    assert (summary["status"], summary["restarts"]) == ("interrupted", 2)
    assert any(str(summary["steps"]) in path.name for path in tmp_path.glob("run/checkpoints/*"))
    assert_tidy(tmp_path)


def test_a_main_process_that_is_killed_leaves_nothing(tmp_path):
    with started(TRAIN, tmp_path, stdin=subprocess.DEVNULL) as main:
        engines, family = frozen_in_start_up(main), main.children(recursive=True)
        main.kill()
        assert_gone(family, engines)
    assert_tidy(tmp_path)
