"""Starting `pipeline train`, and finding the processes and shared memory that it creates."""

import os
import secrets
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil
from benchmark.job import SHARED_MEMORY, TOOLS
from benchmark.logs import whole_lines
from benchmark.ours import FIRST_STEP_LINE

TIMEOUT_S = 120.0  # longer than a restarted worker may take to start
_TAG = "PIPELINE_STRESS_TAG"


class Failure(Exception):
    """A stress test found that pipeline does not behave as documented."""


class Launch:
    """One start of `pipeline train`.

    Its descendants inherit a tag in their environment, which identifies them even as orphans in sessions of their own.
    """

    def __init__(self, arguments: Sequence[str], output: Path) -> None:
        self._output = output
        self._tag = secrets.token_hex(8)
        self._shared_inodes: set[int] = set()
        with output.open("wb") as file:
            self.main = psutil.Popen(
                [sys.executable, "-m", "pipeline", "train", *arguments],
                cwd=output.parent,
                env={**os.environ, _TAG: self._tag, "PYTHONPATH": str(TOOLS), "PYTHONUNBUFFERED": "1"},
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

    def output(self) -> list[str]:
        return whole_lines(self._output)

    def has_begun(self) -> bool:
        return any(FIRST_STEP_LINE.match(line) for line in self.output())

    def failure(self, what: str) -> Failure:
        return Failure("\n".join([f"{what}. {self._output.name} ends with:", *self.output()[-20:]]))

    def run_until(self, condition: Callable[[], object], what: str, poll_s: float = 0.03) -> None:
        deadline = time.monotonic() + TIMEOUT_S
        while not condition():
            status = self.main.poll()
            if status is not None:
                raise self.failure(f"The run exited with status {status}, and did not {what}")
            if time.monotonic() > deadline:
                raise self.failure(f"A hang: the run did not {what} within {TIMEOUT_S:.0f} s")
            time.sleep(poll_s)

    def expect_exit(self, expected: int, limit_s: float = TIMEOUT_S) -> None:
        try:
            status = self.main.wait(limit_s)
        except psutil.TimeoutExpired:
            raise self.failure(f"A hang: the run did not exit within {limit_s:.0f} s") from None
        if status != expected:
            raise self.failure(f"The run exited with status {status}, not {expected}")

    def processes(self) -> list[psutil.Process]:
        """Return the launch's live processes. Zombies are left out, because they have no environment."""
        found = []
        for pid in psutil.pids():
            with suppress(OSError, psutil.Error):
                process = psutil.Process(pid)
                if f"{_TAG}={self._tag}".encode() in Path(f"/proc/{pid}/environ").read_bytes():
                    found.append(process)
        return found

    def workers(self, role: str) -> list[psutil.Process]:
        return [child for child in self.main.children() if role_of(child) == role]

    def note_shared_memory(self) -> None:
        """Record which files of /dev/shm the main process maps."""
        self._shared_inodes |= {int(line.split()[4]) for line in shared_mappings_of(self.main)}

    def segments(self) -> list[Path]:
        """Return the names that those files have now. A sound run gives them none."""
        with os.scandir(SHARED_MEMORY) as entries:
            return [Path(entry.path) for entry in entries if entry.inode() in self._shared_inodes]

    def limit_files(self, size: int) -> None:
        """Make every write fail that would take a file past this size, as on a full disk."""
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))

    def kill(self, everything: bool = False) -> None:
        """Kill the main process, or with `everything` all of the launch's processes."""
        self.note_shared_memory()
        # This repeats, because a process may start another just before it dies.
        alive = self.processes() if everything else []
        while alive:
            for process in alive:
                send(process, signal.SIGKILL)
            alive = self.processes()
        send(self.main, signal.SIGKILL)
        self.main.wait()

    def close(self) -> None:
        self.kill(everything=True)
        for path in self.segments():
            path.unlink(missing_ok=True)


def send(process: psutil.Process, number: signal.Signals) -> None:
    with suppress(psutil.NoSuchProcess):
        process.send_signal(number)


def command_line_of(process: psutil.Process) -> list[str]:
    """Return the process's command line, which is empty once the process is dead."""
    with suppress(psutil.Error):
        return process.cmdline() if process.is_running() else []
    return []


def role_of(process: psutil.Process) -> str | None:
    words = command_line_of(process)
    return words[words.index("pipeline.workers") + 1] if "pipeline.workers" in words else None


def mappings_of(process: psutil.Process) -> list[str]:
    with suppress(OSError):
        return whole_lines(Path(f"/proc/{process.pid}/maps"))
    return []


def shared_mappings_of(process: psutil.Process) -> list[str]:
    return [line for line in mappings_of(process) if f" {SHARED_MEMORY}/" in line]
