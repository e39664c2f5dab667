"""Two torchrun agents on loopback, which stand for two nodes. Each has half of the cores."""

import json
import os
import socket
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmark.job import TIMEOUT_S, Job, JobError, start
from benchmark.logs import whole_lines
from benchmark.turns import rates_in_turns, suspend
from benchmark.workloads import Workload
from pipeline.runs.folder import RunFolder

_NODES = 2
_MOST_RESTARTS = 10
_STEPS_UNDER_WAY = 100_000  # more than the surviving rank adds to the metrics before it ends


def share_of_independent_runs(workload: Workload, device: str, seed: int, seconds: float) -> float:
    """Return the speed of one run on both nodes, as a share of the summed speeds of a run on each."""
    with TemporaryDirectory(prefix="pipeline-bench-") as root, ExitStack() as stack:
        folders = [Path(root, name) for name in ("joint", "alone0", "alone1")]
        launcher = _torchrun(_free_port())
        jobs = []
        for programs, own_folders in ((launcher, folders[:1] * _NODES), ([sys.executable], folders[1:])):
            pair = [
                stack.enter_context(_start(node, programs, _arguments(workload, device, seed, folder)))
                for node, folder in enumerate(own_folders)
            ]
            for job, folder in zip(pair, own_folders, strict=True):
                _await_steps(job, folder)
            for job in pair:
                suspend(job, stack)
            jobs.append(pair)
        joint, *alone = rates_in_turns(jobs, lambda: [_steps(folder) for folder in folders], seconds)
        return joint / sum(alone)


def seconds_to_recover(workload: Workload, device: str, seed: int, _seconds: float) -> float:
    """Kill each node in turn, with all its processes. Return the longer time until the run was past its steps."""
    with TemporaryDirectory(prefix="pipeline-bench-") as root, ExitStack() as stack:
        folder = Path(root, "run")
        arguments = [*_arguments(workload, device, seed, folder), "recovery.checkpoint_seconds=1"]
        cluster = _Cluster(arguments, stack)
        cluster.run_until(lambda: bool(RunFolder(folder).trained_checkpoints()), "save")
        times = []
        for node in reversed(range(_NODES)):
            killed_at = time.monotonic()
            cluster.kill(node)
            has_recovered = partial(_has_resumed, folder, _resumes(folder), _steps(folder) + _STEPS_UNDER_WAY)
            cluster.run_until(has_recovered, "resume")
            times.append(time.monotonic() - killed_at)
        return max(times)


class _Cluster:
    """Starts an agent again whenever it has ended, as a scheduler would."""

    def __init__(self, arguments: list[str], stack: ExitStack) -> None:
        self._launcher = _torchrun(_free_port())
        self._arguments = arguments
        self._owners = [stack.enter_context(ExitStack()) for _ in range(_NODES)]
        self._jobs = [self._start(node) for node in range(_NODES)]

    def kill(self, node: int) -> None:
        self._owners[node].close()

    def run_until(self, condition: Callable[[], bool], what: str) -> None:
        deadline = time.monotonic() + TIMEOUT_S
        while not condition():
            if time.monotonic() > deadline:
                raise self._jobs[0].error(f"It did not {what} within {TIMEOUT_S:.0f} s")
            time.sleep(0.1)
            for node, job in enumerate(self._jobs):
                if job.has_ended():
                    self.kill(node)
                    self._jobs[node] = self._start(node)

    def _start(self, node: int) -> Job:
        return self._owners[node].enter_context(_start(node, self._launcher, self._arguments))


def _torchrun(port: int) -> list[str]:
    meeting = ["--rdzv-backend=c10d", f"--rdzv-endpoint=127.0.0.1:{port}", "--local-addr=127.0.0.1"]
    return [
        sys.executable,
        "-m",
        "torch.distributed.run",
        f"--nnodes={_NODES}",
        f"--max-restarts={_MOST_RESTARTS}",
        *meeting,
    ]


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _arguments(workload: Workload, device: str, seed: int, folder: Path) -> list[str]:
    settings = ["total_steps=null", f"device={device}", f"seed={seed}", f"hydra.run.dir={folder}"]
    return ["-m", "pipeline", "train", *workload.overrides, *settings]


def _start(node: int, program: list[str], arguments: list[str]) -> AbstractContextManager[Job]:
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < _NODES:
        raise JobError("Two nodes need two cores, and this process has one.")
    share = len(cores) // _NODES
    own = ",".join(map(str, cores[node * share : (node + 1) * share]))
    return start(["taskset", "--cpu-list", own, *program, *arguments], {"GLOO_SOCKET_IFNAME": "lo"})


def _steps(folder: Path) -> int:
    lines = whole_lines(RunFolder(folder).metrics)
    return int(json.loads(lines[-1])["steps"]) if lines else 0


def _resumes(folder: Path) -> int:
    return sum("Resuming from" in line for line in whole_lines(RunFolder(folder).log))


def _has_resumed(folder: Path, earlier_resumes: int, steps: int) -> bool:
    return _resumes(folder) > earlier_resumes and _steps(folder) > steps


def _await_steps(job: Job, folder: Path) -> None:
    job.run_until(lambda: _steps(folder) > 0, "train", TIMEOUT_S, 0.1)
