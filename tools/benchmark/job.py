"""Starting, measuring and stopping a command together with all its descendants."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from benchmark.logs import whole_lines

SHARED_MEMORY = Path("/dev/shm")
TOOLS = Path(__file__).resolve().parents[1]
TIMEOUT_S = 180.0  # for anything that normally takes a few seconds


class JobError(Exception):
    """A command ended or stalled before it could be measured."""


class Job:
    """A running command and its descendants.

    The command leads a POSIX session, so the session's id also finds workers that are in other process groups.
    """

    def __init__(self, command: Sequence[str], folder: Path, variables: Mapping[str, str]) -> None:
        self.folder = folder
        self._output = folder / "output.log"
        self._older_segments = set(SHARED_MEMORY.iterdir())
        self._mapped_inodes: set[int] = set()
        self._suspended: list[psutil.Process] = []
        own_variables = {"TMPDIR": str(folder), "PYTHONPATH": str(TOOLS), "PYTHONUNBUFFERED": "1"}
        self.started = time.monotonic()
        with self._output.open("wb") as output:
            self._process = subprocess.Popen(
                command,
                cwd=folder,
                env={**os.environ, **own_variables, **variables},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        self._sessions = {self._process.pid}

    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def output(self) -> list[str]:
        return whole_lines(self._output)

    def error(self, what: str) -> JobError:
        return JobError("\n".join([f"{what}. Its output ended with:", *self.output()[-20:]]))

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def exits_within(self, seconds: float) -> bool:
        """Return whether the command ends within `seconds`. Raise JobError if its status is not 0."""
        try:
            status = self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            return False
        if status != 0:
            raise self.error(f"It exited with status {status}")
        return True

    def keep_running(self, seconds: float) -> None:
        """Wait for `seconds`, and raise JobError if the command ends meanwhile."""
        if self.exits_within(seconds):
            raise self.error("It exited too early")

    def run_until(self, condition: Callable[[], bool], what: str, limit_s: float, poll_s: float) -> None:
        deadline = time.monotonic() + limit_s
        while not condition():
            if time.monotonic() > deadline:
                raise self.error(f"It did not {what} within {limit_s:.0f} s")
            self.keep_running(poll_s)

    def seconds_to_exit(self, number: signal.Signals, limit_s: float) -> float:
        """Send a signal, and return the seconds until the command exits with that signal's status."""
        sent = time.monotonic()
        self._process.send_signal(number)
        try:
            status = self._process.wait(limit_s)
        except subprocess.TimeoutExpired:
            raise self.error(f"It did not exit within {limit_s:.0f} s of {number.name}") from None
        if status != 128 + number:
            raise self.error(f"It exited with status {status} after {number.name}")
        return time.monotonic() - sent

    def suspend(self) -> None:
        self._suspended = list(self._processes())
        for process in self._suspended:
            process.suspend()

    def resume(self) -> None:
        while self._suspended:
            with suppress(psutil.NoSuchProcess):
                self._suspended.pop().resume()

    def pss_mib(self) -> float:
        """Return the processes' proportional set size, which counts a shared page only once."""
        total = 0
        for process in self._processes():
            with suppress(psutil.Error):
                total += process.memory_full_info().pss
        return total / 2**20

    def cpu_seconds(self, role: str | None = None) -> float:
        """Return the CPU time of the live processes, or of the workers of one role, and of their reaped children."""
        total = 0.0
        for process in self._processes():
            with suppress(psutil.Error):
                if role and role not in process.cmdline():
                    continue
                times = process.cpu_times()
                total += times.user + times.system + times.children_user + times.children_system
        return total

    def close(self, grace_s: float) -> None:
        """Interrupt the command, kill what remains after `grace_s`, and free its shared memory."""
        try:
            self._note_mapped_segments()
            if grace_s:
                self._process.send_signal(signal.SIGINT)
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(grace_s)
        finally:
            self._kill()
            self._unlink_segments()

    def _processes(self) -> Iterator[psutil.Process]:
        with suppress(OSError, psutil.Error):  # torchrun gives each rank a session of its own
            self._sessions.update(os.getsid(child.pid) for child in psutil.Process(self._process.pid).children())
        for pid in psutil.pids():
            with suppress(OSError, psutil.Error):
                if os.getsid(pid) in self._sessions:
                    yield psutil.Process(pid)

    def _kill(self) -> None:
        # This repeats, because a process may start another just before it dies.
        alive = True
        while alive:
            alive = False
            for process in self._processes():
                with suppress(psutil.Error):
                    if process.status() != psutil.STATUS_ZOMBIE:
                        process.kill()
                        alive = True
            time.sleep(0.05)
        self._process.wait()

    def _note_mapped_segments(self) -> None:
        # Segments are identified by inode, because a semaphore's creator maps it under a temporary name.
        for process in self._processes():
            with suppress(OSError):
                for mapping in whole_lines(Path(f"/proc/{process.pid}/maps")):
                    if f" {SHARED_MEMORY}/" in mapping:
                        self._mapped_inodes.add(int(mapping.split()[4]))

    def _unlink_segments(self) -> None:
        for segment in set(SHARED_MEMORY.iterdir()) - self._older_segments:
            with suppress(FileNotFoundError):
                if segment.stat().st_ino in self._mapped_inodes:
                    segment.unlink()


@contextmanager
def start(command: Sequence[str], variables: Mapping[str, str], grace_s: float = 0) -> Iterator[Job]:
    """Run `command` in a temporary folder of its own, with `variables` added to its environment."""
    with tempfile.TemporaryDirectory(prefix="pipeline-bench-") as folder:
        job = Job(command, Path(folder), variables)
        try:
            yield job
        finally:
            job.close(grace_s)
