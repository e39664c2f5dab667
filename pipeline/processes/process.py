"""Starting, signalling and ending one worker process."""

import os
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from multiprocessing import Pipe

import cloudpickle

from pipeline.errors import ConfigError
from pipeline.processes.cleanup import kill_descendants
from pipeline.processes.protocol import DUMP_STACK, GRACE_SECONDS, TAG_VARIABLE, Welcome
from pipeline.processes.stop_signals import STOP_SIGNALS
from pipeline.processes.surroundings import Surroundings
from pipeline.transport.blocks import ArenaFile

_NICER_BY = 5
_EMPTY_MESSAGE = bytes(4)  # only its length
_LONGEST_PAUSE_SECONDS = 30
_ONE_MATHS_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
# Ends a worker's process group once the main process is gone. The worker cannot be trusted to: a simulator that is
# stuck with the interpreter's lock stops all of its threads.
_GUARD = f"""trap '' INT TERM USR1 USR2 HUP; read line; sleep {GRACE_SECONDS:.0f}
kill -9 $(grep -lsxzF "$0" /proc/[0-9]*/environ | cut -d/ -f3) 0 2>/dev/null"""


@contextmanager
def waitable_children() -> Iterator[None]:
    """Stop ignoring SIGCHLD, which a parent may have passed on: the kernel would discard the workers' endings."""
    if signal.getsignal(signal.SIGCHLD) is not signal.SIG_IGN:
        yield
        return
    if threading.current_thread() is not threading.main_thread():
        raise ConfigError(
            "SIGCHLD is ignored, so the workers could not be supervised. "
            "Call signal.signal(signal.SIGCHLD, signal.SIG_DFL) in the main thread first."
        )
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        yield
    finally:
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)


class WorkerProcess:
    """A fresh interpreter, not a fork or a `multiprocessing` child: it never runs the user's script again."""

    def __init__(
        self, role: str, number: int, arena: ArenaFile, variables: Mapping[str, str], surroundings: Surroundings
    ) -> None:
        self.name = f"{role} {number}"
        self._tag = f"{arena.name}/{role}/{number}/"
        self._dump = tempfile.TemporaryFile()  # noqa: SIM115  # see `close`
        self.connection, theirs = Pipe()
        with self._socket() as connection:  # or one that froze in the middle of a message would hold the supervisor
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", _LONGEST_PAUSE_SECONDS, 0))
        # The worker inherits the blocked signals, and so survives one that comes before it has its handlers.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "pipeline.workers", role, str(number), str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                cwd=surroundings.working_folder,
                pass_fds=[theirs.fileno(), self._dump.fileno(), arena.descriptor],
                env={
                    **variables,
                    **os.environ,
                    **_ONE_MATHS_THREAD,
                    "PYTHONPATH": os.pathsep.join(surroundings.search_path),
                    TAG_VARIABLE: self._tag,
                },
                process_group=0,  # its simulators can be ended with it, and a terminal's Ctrl-C misses them
            )
            self._guard = subprocess.Popen(
                ["/bin/sh", "-c", _GUARD, f"{TAG_VARIABLE}={self._tag}"],
                stdin=subprocess.PIPE,
                process_group=self._process.pid,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
            theirs.close()
        self.send(Welcome(arena, surroundings, self._dump.fileno()))

    def send(self, message: object) -> None:
        try:
            pickled = cloudpickle.dumps(message)
        except Exception as error:
            raise ConfigError(
                f"An environment, a part of the model or an episode callback cannot be sent to {self.name}: {error}. "
                "Have the factory create such objects itself instead of capturing them, or use topology.inline=true."
            ) from None
        with suppress(OSError):  # the supervisor reports a dead worker
            self.connection.send_bytes(pickled)

    def lower_priority(self) -> None:
        """Lower its priority, with its threads' and its simulators'."""
        with suppress(OSError):  # it has died, which the supervisor reports
            os.setpriority(os.PRIO_PGRP, self._process.pid, os.getpriority(os.PRIO_PROCESS, 0) + _NICER_BY)

    def ask_to_stop(self) -> None:
        """Tell it to stop, without blocking: the connection of a worker that is frozen may be full."""
        with suppress(OSError), self._socket() as connection:
            connection.send(_EMPTY_MESSAGE, socket.MSG_DONTWAIT)

    def _socket(self) -> socket.socket:
        connection = socket.socket(fileno=os.dup(self.connection.fileno()))
        connection.setblocking(True)  # a default timeout that the user has set would otherwise change the shared socket
        return connection

    def dump_stack(self) -> None:
        os.kill(self._process.pid, DUMP_STACK)

    def stack_dump(self) -> str:
        """Return what it wrote on a fatal signal, or for `dump_stack`."""
        self._dump.seek(0)
        return self._dump.read().decode(errors="replace").strip()

    def ending(self) -> str | None:
        """Return how it ended, or None while it runs. It is not reaped, so its id stays safe to signal."""
        status = os.waitid(os.P_PID, self._process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if status is None:
            return None
        if status.si_code == os.CLD_EXITED:
            return f"exited with status {status.si_status}"
        if status.si_status == signal.SIGKILL:
            return "was killed by SIGKILL. If nobody sent that, the job probably ran out of memory"
        names = {number.value: number.name for number in signal.Signals}
        return f"was killed by {names.get(status.si_status, 'a signal')} ({signal.strsignal(status.si_status)})"

    def kill(self) -> None:
        """End it, and whatever it started."""
        kill_descendants(self._tag)  # first, since the guard, which would do this if we died, goes with the group
        self._kill_group()

    def _kill_group(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        """Kill its process group, reap it and close its files. Descendants outside the group must be dead already."""
        self._kill_group()
        self._process.wait()
        self._guard.communicate()
        self.connection.close()
        self._dump.close()
