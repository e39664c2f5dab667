"""Running a step's commands under its time limit, and leaving none of their processes behind."""

import os
import secrets
import shlex
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from gpucheck import StepError

GRACE_S = 5.0  # for an interrupted command to print its results and end its children
_TAG = "PIPELINE_GPU_CHECK_TAG"


class CommandRunner:
    """The commands of one step, which share a folder, a log and a time limit."""

    def __init__(self, folder: Path, limit_s: float) -> None:
        folder.mkdir()
        self.folder = folder
        self._log = folder / "output.log"
        self._log.touch()
        self._limit_s = limit_s
        self._deadline = time.monotonic() + limit_s

    def run(self, command: Sequence[str | Path], variables: Mapping[str, str] | None = None) -> int:
        """Run `command` and return its exit status. Raise StepError if the step's time runs out."""
        words = [str(word) for word in command]
        tag = secrets.token_hex(8)
        environment = {**os.environ, **(variables or {}), "PYTHONUNBUFFERED": "1", _TAG: tag}
        environment["TMPDIR"] = str(self.folder)  # so that a command that is killed leaves no files elsewhere
        # The folders in PYTHONPATH are already on the virtual environment's path, after its own packages.
        environment.pop("PYTHONPATH", None)
        with self._log.open("a") as log:
            print(f"$ {shlex.join(words)}", file=log, flush=True)
            process = subprocess.Popen(
                words,
                cwd=self.folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        try:
            return process.wait(self._deadline - time.monotonic())
        except subprocess.TimeoutExpired:
            raise StepError(f"It did not finish within its limit of {self._limit_s:.0f} s.") from None
        finally:
            _stop(process, tag)

    def check(self, command: Sequence[str | Path], variables: Mapping[str, str] | None = None) -> None:
        """Run `command`, and raise StepError unless it succeeds."""
        status = self.run(command, variables)
        if status != 0:
            raise StepError(f"Its command exited with status {status}.")

    def log_lines(self) -> list[str]:
        return self._log.read_text(errors="replace").splitlines()


def _stop(process: subprocess.Popen, tag: str) -> None:
    """Interrupt the command if it is still running, then kill all that is left of it."""
    try:
        process.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(GRACE_S)
    finally:
        process.kill()
        # Twice, because a process may start another just before it dies.
        for _ in range(2):
            for pid in _tagged_processes(tag):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        # A process that is stuck in the GPU's driver cannot be killed, and must not hold up the report.
        with suppress(subprocess.TimeoutExpired):
            process.wait(1)


def _tagged_processes(tag: str) -> list[int]:
    """Return the command's descendants. They inherit its tag, even when they start sessions of their own."""
    pids = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if f"{_TAG}={tag}".encode() in (folder / "environ").read_bytes():
                pids.append(int(folder.name))
    return pids
