"""Meeting the other ranks in a store, and learning their addresses."""

import functools
import os
import socket
import time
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
    store = dist.PrefixStore(prefix, ask(lambda: open_store(launch)))
    ask(lambda: store.set(f"addresses/{launch.rank}", _own_address()))
    joined = ask(lambda: store.add("joined", 1))
    waited = 0.0
    while joined < launch.size:
        check_signals()
        if waited > JOIN_SECONDS:
            raise RuntimeError(f"only {joined} have come in {JOIN_SECONDS:g} s.")
        time.sleep(_POLL_SECONDS)
        waited += _POLL_SECONDS
        joined = ask(lambda: store.add("joined", 0))
    return store, ask(lambda: [store.get(f"addresses/{rank}").decode() for rank in range(launch.size)])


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
