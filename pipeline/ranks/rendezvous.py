"""Meeting the other ranks in a store, and learning their addresses."""

import functools
import os
import socket
import time
import uuid
from collections.abc import Callable
from datetime import timedelta

import torch.distributed as dist

from pipeline.ranks.background import call_in_background
from pipeline.ranks.launch import Launch

JOIN_SECONDS = 300.0
_POLL_SECONDS = 0.02


def meet(launch: Launch, prefix: str, check_signals: Callable[[], None]) -> tuple[dist.Store, list[str]]:
    """Wait for all ranks. Returns their store, and a description of the address at which each listens."""
    ask = functools.partial(call_in_background, seconds=JOIN_SECONDS, check_signals=check_signals)
    arrival = _Arrival(dist.PrefixStore(prefix, ask(lambda: open_store(launch))), launch)
    ask(arrival.announce)
    waited = 0.0
    while (joined := ask(arrival.count_joined)) < launch.size:
        check_signals()
        if waited > JOIN_SECONDS:
            missing = f"only {joined} have come" if joined else "rank 0 has not come"
            raise RuntimeError(f"{missing} in {JOIN_SECONDS:g} s.")
        time.sleep(_POLL_SECONDS)
        waited += _POLL_SECONDS
    store = arrival.shared_store
    return store, ask(lambda: [store.get(f"addresses/{rank}").decode() for rank in range(launch.size)])


class _Arrival:
    """One rank's way to a part of the store that no earlier start has used.

    torchrun keeps its store when it restarts the ranks, and each node counts its restarts by itself. So every rank
    takes a random name, and rank 0 invites those names to the part under its own.
    """

    shared_store: dist.Store

    def __init__(self, store: dist.Store, launch: Launch) -> None:
        self._store = store
        self._launch = launch
        self._name = uuid.uuid4().hex
        self._invited: set[str] = set()
        self._host: str | None = None  # the name of the rank 0 whose invitation it has taken

    def announce(self) -> None:
        self._store.set(f"names/{self._launch.rank}", self._name)

    def count_joined(self) -> int:
        """Take any new invitation, and return the number of ranks that have taken it, or 0 without one."""
        if self._launch.rank == 0:
            self._invite()
        host = self._read(f"invitations/{self._name}")
        if host is None:
            return 0
        if host == self._host:
            return self.shared_store.add("joined", 0)
        self._host = host
        self.shared_store = dist.PrefixStore(host, self._store)
        self.shared_store.set(f"addresses/{self._launch.rank}", _own_address())
        return self.shared_store.add("joined", 1)

    def _invite(self) -> None:
        for rank in range(self._launch.size):
            name = self._read(f"names/{rank}")
            if name and name not in self._invited:
                self._store.set(f"invitations/{name}", self._name)
                self._invited.add(name)

    def _read(self, key: str) -> str | None:
        return self._store.get(key).decode() if self._store.check([key]) else None


@functools.cache
def open_store(launch: Launch) -> dist.Store:
    """Return the one store of this process, since the next job of a sweep could find its port still taken."""
    timeout = timedelta(seconds=JOIN_SECONDS)
    if not launch.by_slurm:
        return next(dist.rendezvous("env://", launch.rank, launch.size, timeout=timeout))[0]
    host, port = launch.rendezvous_address
    is_host = launch.rank == 0
    listener = None
    if is_host and host == "127.0.0.1":  # torch would listen on every interface
        try:
            listener = socket.create_server((host, port)).detach()
        except OSError as error:
            raise RuntimeError(f"port {port}: {error.strerror}") from None
    return dist.TCPStore(host, port, launch.size, is_host, timeout, False, master_listen_fd=listener)


def _own_address() -> str:
    """Describe the address that gloo chooses for this rank."""
    host = socket.gethostname()
    interface = os.environ.get("GLOO_SOCKET_IFNAME")
    if interface:
        return f"{host} (interface {interface})"
    try:
        return f"{host} ({socket.gethostbyname(host)})"
    except OSError:
        return f"{host} (a name with no IPv4 address)"
