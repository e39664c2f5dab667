"""The caller's side: `subprocess.Popen` asks a fork server where one can do the job."""

import inspect
import os
import pickle
import resource
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from tests.support.forking.linux import adopting_orphans
from tests.support.forking.request import READY, Program, Request, parse_program

# A server has read these variables as it started, so a process that needs other values cannot come from it.
_SERVER_VARIABLES = {
    "PYTHONHASHSEED": "0",
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
_LIMITS = (resource.RLIMIT_AS, resource.RLIMIT_CORE, resource.RLIMIT_FSIZE, resource.RLIMIT_NOFILE)
_UNSUPPORTED = ("shell", "executable", "preexec_fn", "uid", "gid", "gids")
_PIPE_ENDS = ("p2cread", "p2cwrite", "c2pread", "c2pwrite", "errread", "errwrite")
_execute_child = subprocess.Popen._execute_child
_SIGNATURE = inspect.signature(_execute_child)


class ServerConnection:
    """The connection to one fork server, which is a child of this process and ends when the connection does."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._socket.setblocking(True)
        self._lock = threading.Lock()

    def wait_until_ready(self) -> None:
        self._socket.recv(1, socket.MSG_PEEK)

    def fork(self, request: Request, descriptors: list[int]) -> int:
        """Start a child of this process, and return its id."""
        with self._lock:
            # The server speaks first, once it is ready. That also skips a reply that an interrupted call left unread.
            while self._receive() != READY:
                pass
            with adopting_orphans():
                socket.send_fds(self._socket, [pickle.dumps(request)], descriptors)
                return int(self._receive())

    def _receive(self) -> bytes:
        message = self._socket.recv(32)
        if not message:
            raise RuntimeError("The fork server has ended. Run pytest with --cold to do without it.")
        return message


class _Settings:
    servers: Mapping[str, ServerConnection] = {}  # by what they have imported: "torch" or "actor"
    forks_scripts = False


def install(servers: Mapping[str, ServerConnection], forks_scripts: bool = False) -> None:
    """Make `subprocess.Popen` use these servers in this process."""
    _Settings.servers = servers
    _Settings.forks_scripts = forks_scripts
    subprocess.Popen._execute_child = _fork_or_execute


@contextmanager
def running_server(kind: str) -> Iterator[ServerConnection]:
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-m", "tests.support.forking.server", kind],
            stdin=theirs,
            env={**os.environ, **_SERVER_VARIABLES, "PYTHONPATH": ""},
            cwd=Path(__file__).resolve().parents[3],
            process_group=0,
        )
    with process, ours:
        try:
            yield ServerConnection(ours)
        finally:
            process.kill()


def wait_for_servers() -> None:
    for server in _Settings.servers.values():
        server.wait_until_ready()


def cold_starts() -> AbstractContextManager[None]:
    """Start every process as a new interpreter, inside this context."""
    return _setting("servers", {})


def forked_scripts() -> AbstractContextManager[None]:
    """Fork any Python program inside this context, and not only `pipeline`. It finds torch and `pipeline` imported."""
    return _setting("forks_scripts", True)


@contextmanager
def _setting(name: str, value: object) -> Iterator[None]:
    before = getattr(_Settings, name)
    setattr(_Settings, name, value)
    try:
        yield
    finally:
        setattr(_Settings, name, before)


def _fork_or_execute(process: subprocess.Popen, *arguments: Any) -> None:
    options = _SIGNATURE.bind(process, *arguments).arguments
    request = _request_for(options)
    server = _server_for(request.program) if request else None
    if server is None:
        _execute_child(process, *arguments)
        return
    streams = [options["p2cread"], options["c2pwrite"], options["errwrite"]]
    inherited = [number if given == -1 else given for number, given in enumerate(streams)]
    process.pid = server.fork(request, [*inherited, *options["pass_fds"]])
    process._child_created = True
    process._close_pipe_fds(*[options[end] for end in _PIPE_ENDS])


def _server_for(program: Program) -> ServerConnection | None:
    if program.role == "actor":
        return _Settings.servers.get("actor")
    if program.role or program.module == "pipeline" or _Settings.forks_scripts:
        return _Settings.servers.get("torch")
    return None


def _request_for(options: Mapping[str, Any]) -> Request | None:
    """Return None if `Popen` was asked for something that a fork cannot give."""
    if not isinstance(options["args"], list | tuple) or any(options[name] for name in _UNSUPPORTED):
        return None
    argv = [os.fsdecode(word) for word in options["args"]]
    program = parse_program(argv)
    environment = dict(os.environ if options["env"] is None else options["env"])
    if program is None or any(environment.get(name, value) != value for name, value in _SERVER_VARIABLES.items()):
        return None
    ignored = {number for number in signal.valid_signals() if signal.getsignal(number) is signal.SIG_IGN}
    return Request(
        argv=argv,
        program=program,
        environment={name: os.fsdecode(value) for name, value in environment.items()},
        cwd=str(Path(options["cwd"] or ".").absolute()),
        descriptors=[0, 1, 2, *options["pass_fds"]],
        new_session=options["start_new_session"],
        process_group=os.getpgrp() if options["process_group"] == -1 else options["process_group"],
        blocked_signals=signal.pthread_sigmask(signal.SIG_BLOCK, []),
        ignored_signals=ignored,
        cpus=os.sched_getaffinity(0),
        limits={limit: resource.getrlimit(limit) for limit in _LIMITS},
    )


def _forget_servers() -> None:
    """Only a server's parent can adopt what the server forks, so a fork of the parent starts its processes cold."""
    _Settings.servers = {}


os.register_at_fork(after_in_child=_forget_servers)
