"""The hardware and software under test, and what else is using the CPUs."""

import os
import platform
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import psutil

from benchmark.job import Job


def cores() -> int:
    return len(os.sched_getaffinity(0))


def gpu_name() -> str | None:
    # A child asks torch, so that the benchmark holds no CUDA context and shares none of torch's pages.
    script = "import torch; print(torch.cuda.get_device_name() if torch.cuda.is_available() else '')"
    return _python(sys.executable, script) or None


def describe(gpu: str | None) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    memory_gib = psutil.virtual_memory().total / 2**30
    return (
        f"{next(models, platform.machine())}, {cores()} cores, {memory_gib:.0f} GiB, {gpu or 'no GPU used'}; "
        f"Linux {platform.release()}, Python {platform.python_version()}"
    )


def versions(python: str, packages: Sequence[str]) -> str:
    script = "import sys, importlib.metadata as m; print(', '.join(f'{p} {m.version(p)}' for p in sys.argv[1:]))"
    return _python(python, script, *packages, "torch", "gymnasium", "numpy", "ale-py")


def _python(python: str, script: str, *arguments: str) -> str:
    return subprocess.check_output([python, "-c", script, *arguments], text=True).strip()


class OtherLoad:
    """A meter of the CPU time that goes to anything but the job and the benchmark itself."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._since = time.monotonic()
        self._before = self._others_seconds()

    def share(self) -> float:
        """Return the share of the usable CPUs that others have taken since this meter was made."""
        used = self._others_seconds() - self._before
        return max(0.0, used / (time.monotonic() - self._since) / cores())

    def _others_seconds(self) -> float:
        every_cpu = psutil.cpu_times(percpu=True)
        allowed = os.sched_getaffinity(0)
        # Steal is the time that a virtual machine lost to its neighbours.
        busy = sum(t.user + t.nice + t.system + t.steal for cpu, t in enumerate(every_cpu) if cpu in allowed)
        # Once the job has exited, its time moves into that of the benchmark's children.
        own = os.times()
        benchmark = own.user + own.system + own.children_user + own.children_system
        return busy - benchmark - self._job.cpu_seconds()
