"""A fork server: `python -P -m tests.support.forking.server KIND`, with its connection as standard input."""

import gc
import os
import pickle
import signal
import socket
import sys
from contextlib import suppress

from tests.support.forking import popen
from tests.support.forking.child import inherit, run_program
from tests.support.forking.linux import set_proc_entries
from tests.support.forking.preload import PRELOADS
from tests.support.forking.request import MAX_DESCRIPTORS, MAX_REQUEST_BYTES, READY, Request

_TITLE = ["fork-server"]  # tests find workers by the words of their command lines, so a server shows none of those


def main(kind: str) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    set_proc_entries(_TITLE, {})
    gc.disable()
    PRELOADS[kind]()
    gc.freeze()  # the collector would otherwise make each fork copy all of these objects
    gc.enable()
    run_program(_serve(socket.socket(fileno=os.dup(0))))


def _serve(connection: socket.socket) -> Request:
    """Fork a process for each request. This function returns only in those processes."""
    while True:
        request, descriptors = _receive(connection)
        ours, theirs = socket.socketpair()
        middle = os.fork()
        if middle == 0:
            if os.fork() != 0:
                os._exit(0)  # the caller adopts the orphan
            connection.close()
            ours.close()
            return _prepare(request, descriptors, theirs)
        theirs.close()
        for descriptor in descriptors:
            os.close(descriptor)
        os.waitpid(middle, 0)
        with ours, suppress(ConnectionError):
            pid = ours.recv(32)
            connection.send(pid)


def _receive(connection: socket.socket) -> tuple[Request, list[int]]:
    """Return the next request and its descriptors, or exit if the caller has gone."""
    with suppress(ConnectionError):
        connection.send(READY)
        message, descriptors, _, _ = socket.recv_fds(connection, MAX_REQUEST_BYTES, MAX_DESCRIPTORS)
        if message:
            return pickle.loads(message), descriptors
    os._exit(0)


def _prepare(request: Request, descriptors: list[int], to_server: socket.socket) -> Request:
    """Make this fork the process that was asked for, and wait until the caller has adopted it."""
    if request.new_session:
        os.setsid()
    else:
        os.setpgid(0, request.process_group)
    set_proc_entries(request.argv, request.environment)
    with to_server:
        to_server.send(str(os.getpid()).encode())
        to_server.recv(1)
    inherit(request, descriptors)
    if request.program.role is not None:
        return request
    # A process can adopt only its own descendants, so a command needs a server of its own for its predictors.
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    if os.fork() == 0:
        ours.close()
        _detach(request.descriptors)
        return _serve(theirs)
    theirs.close()
    popen.install({"torch": popen.ServerConnection(ours)}, forks_scripts=True)
    return request


def _detach(descriptors: list[int]) -> None:
    """Give up the command's name, process group and pipes."""
    set_proc_entries(_TITLE, {})
    os.setpgid(0, 0)
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in descriptors:
        os.dup2(nothing, descriptor)
    os.close(nothing)


if __name__ == "__main__":
    main(sys.argv[1])
