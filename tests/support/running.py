"""Starting small runs, in this process or as a command, and reading what they leave."""

import csv
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

import pipeline
from pipeline.callbacks import BaseCallback
from tests.support.forking.popen import forked_scripts

ROOT = Path(__file__).resolve().parents[2]
DEADLINE_SECONDS = 300  # only ends a hang. The longest command needs most of a minute of CPU, on cores that it shares
PIPELINE = [sys.executable, "-m", "pipeline"]
# Everything that a preset might tune and that the tests' counts depend on.
SMALL = [
    "device=cpu",
    "total_steps=128",
    "target_return=null",
    "recovery.max_restarts=0",
    "algo.rollout=8",
    "algo.batch_size=32",
    "algo.minibatches=1",
    "algo.epochs=1",
    "model.conv_features=16",
    "topology.actors=1",
    "topology.envs_per_actor=4",
]
INLINE = [*SMALL, "topology.inline=true"]


def train_inline(env=None, *overrides, **options):
    return pipeline.train(env, [*INLINE, *overrides], **options)


def train_in_processes(env=None, *overrides, **options):
    return pipeline.train(env, [*SMALL, *overrides], **options)


def environ():
    """Lets a child import `tests.support`."""
    return {**os.environ, "PYTHONPATH": str(ROOT)}


def execute(*argv, cwd=None):
    return subprocess.run(
        [*map(str, argv)],
        cwd=cwd,
        env=environ(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=DEADLINE_SECONDS,
    )


def forked_python(*arguments, cwd=None):
    """Run a Python program that does not care which modules are loaded when it starts."""
    with forked_scripts():
        return execute(sys.executable, *arguments, cwd=cwd)


def command(*arguments, cwd=None):
    return execute(*PIPELINE, *arguments, cwd=cwd)


def eventually(condition, seconds=DEADLINE_SECONDS):
    """The first true value of `condition()`, or its last false one."""
    deadline = time.monotonic() + seconds
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return value


def summary_of(run_dir):
    return json.loads((run_dir / "summary.json").read_text())


def metrics_of(run_dir):
    def refuse(constant):
        raise AssertionError(f"metrics.jsonl holds {constant}")

    lines = (Path(run_dir) / "metrics.jsonl").read_text().splitlines()
    return [json.loads(line, parse_constant=refuse) for line in lines]


def episodes_of(run_dir):
    with (run_dir / "episodes.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def contents_of(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def arenas_of(pid):
    """The status of each nameless file of /dev/shm that a process holds open, by its inode."""
    found = {}
    with suppress(OSError):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                if str(link.readlink()).startswith("/dev/shm/#"):
                    found[link.stat().st_ino] = link.stat()
    return found


def arena_of(process):
    """The inode of the newest. This process may still hold arrays of earlier tests."""
    return max(arenas_of(process.pid), default=None)


def own_shared_bytes():
    """What the run in this process has reserved."""
    return arenas_of(os.getpid())[arena_of(psutil.Process())].st_blocks * 512


def holders_of(arena):
    """The ids of the processes that keep an arena's memory from being freed."""
    return [pid for pid in psutil.pids() if arena in arenas_of(pid)]


class OnStep(BaseCallback):
    """Keeps what `look(callback)` gives after each gradient step."""

    def __init__(self, look):
        self.look, self.seen = look, []

    def _on_step(self):
        self.seen.append(self.look(self))
        return True


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
