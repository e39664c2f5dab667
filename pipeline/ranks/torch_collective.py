"""A collective over `torch.distributed`: NCCL for tensors on GPUs, and gloo for everything else."""

import ctypes
import functools
import itertools
import math
import os
import pickle
import socket
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any, Self, TypeVar

import cloudpickle
import torch
import torch.distributed as dist
from torch import Tensor

from pipeline.errors import WorkerError
from pipeline.ranks.collective import Collective
from pipeline.ranks.heartbeat import BEAT_SECONDS, Heartbeat
from pipeline.ranks.launch import Launch

T = TypeVar("T")

_JOIN_TIME = timedelta(minutes=5)
_LONGEST_SILENCE = 60.0  # seconds; a live rank sends heartbeats whatever its environments do
_FOR_EVER = timedelta(days=7)  # torch's own limit on an exchange; the heartbeat decides instead
_SHORTEST_SLEEP = 5e-5
_LONGEST_SLEEP = 0.02
_runs = itertools.count()  # of this process; a sweep's jobs must not find each other's keys


class TorchCollective(Collective):
    """The collective of several ranks. Each of its waits ends if another rank falls silent."""

    def __init__(self, launch: Launch, timeout_seconds: float | None, check_signals: Callable[[], None]) -> None:
        self.rank = launch.rank
        self.size = launch.size
        self.local_rank = launch.local_rank
        self._launch = launch
        self._check_signals = check_signals
        self._patience = max(8 * BEAT_SECONDS, min(timeout_seconds, _LONGEST_SILENCE)) if timeout_seconds else math.inf

    def __enter__(self) -> Self:
        attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", 0)
        try:
            store = dist.PrefixStore(f"pipeline/{attempt}/{next(_runs)}", _store(self._launch))
            self._wait_for_all(store)
            self._hosts: Any = dist.ProcessGroupGloo(dist.PrefixStore("hosts", store), self.rank, self.size, _FOR_EVER)
        except RuntimeError as error:
            raise WorkerError(
                f"Rank {self.rank} of {self.size} cannot reach the others: {str(error).splitlines()[0]}\nCheck "
                "MASTER_ADDR and MASTER_PORT. If each task is a run of its own, use topology.distributed=false."
            ) from None
        self._store = store
        self._devices: Any = None
        self._heartbeat = Heartbeat(store, self.rank, self.size)
        self._is_stuck = False
        return self

    def __exit__(self, *_: object) -> None:
        self._heartbeat.stop()
        if self._is_stuck:
            # Their destructors would wait for the exchange that never ends, at the interpreter's exit too.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object((self._hosts, self._devices)))
        del self._hosts, self._devices  # closes the connections, by which any rank that is waiting learns of it

    def gather(self, value: T) -> list[T]:
        own = torch.frombuffer(bytearray(cloudpickle.dumps(value)), dtype=torch.uint8)
        longest = torch.tensor([len(own)])
        self._exchange(lambda: self._hosts.allreduce(longest, dist.ReduceOp.MAX))
        padded = torch.nn.functional.pad(own, (0, int(longest) - len(own)))  # a pickle knows its own end
        everyone = [torch.empty_like(padded) for _ in range(self.size)]
        self._exchange(lambda: self._hosts.allgather([everyone], [padded]))
        return [pickle.loads(each.numpy().data) for each in everyone]

    def all_reduce(self, tensor: Tensor) -> None:
        self._exchange(lambda: self._group_for(tensor).allreduce([tensor]))

    def broadcast(self, tensor: Tensor) -> None:
        self._exchange(lambda: self._group_for(tensor).broadcast([tensor]))

    def _group_for(self, tensor: Tensor) -> Any:
        if not tensor.is_cuda:
            return self._hosts
        if self._devices is None:
            torch.cuda.set_device(tensor.device)
            store = dist.PrefixStore("devices", self._store)
            options = dist.ProcessGroupNCCL.Options()
            self._devices = dist.ProcessGroupNCCL(store, self.rank, self.size, options)
        return self._devices

    def _wait_for_all(self, store: dist.Store) -> None:
        """Wait for all ranks here and not inside gloo, which would not notice a signal."""
        deadline = time.monotonic() + _JOIN_TIME.total_seconds()
        store.add("joined", 1)
        while (joined := store.add("joined", 0)) < self.size:
            self._check_signals()
            if time.monotonic() > deadline:
                raise RuntimeError(f"only {joined} have come in {_JOIN_TIME}.")
            time.sleep(_LONGEST_SLEEP)

    def _exchange(self, start: Callable[[], Any]) -> None:
        with self.in_step():
            try:
                if self.is_broken:
                    raise RuntimeError("an earlier exchange failed")
                self._wait(start())
            except RuntimeError as error:
                self._check_signals()  # one that is sent to all may have ended the other rank first
                raise WorkerError(
                    f"Rank {self.rank} has lost another rank, whose output may say why. The same command resumes "
                    f"the run. The cause here: {str(error).splitlines()[0]}"
                ) from None

    def _wait(self, work: Any) -> None:
        """Wait for an exchange. Only time asleep here counts as silence, so a job that is suspended loses no rank."""
        pause = _SHORTEST_SLEEP
        waited = 0.0
        last_heard = {rank: (beats, 0.0) for rank, beats in self._heartbeat.heard.items()}
        self._is_stuck = True
        while not work.is_completed():
            time.sleep(pause)
            waited += pause
            pause = min(_LONGEST_SLEEP, max(_SHORTEST_SLEEP, waited / 8))
            for rank, beats in self._heartbeat.heard.items():
                if beats != last_heard[rank][0]:
                    last_heard[rank] = beats, waited
                elif waited - last_heard[rank][1] > self._patience:
                    raise RuntimeError(f"rank {rank} has been silent for {self._patience:g} s.")
        self._is_stuck = False
        work.wait()


@functools.cache
def _store(launch: Launch) -> dist.Store:
    """Return the one store of this process, since the next job of a sweep could find its port still taken."""
    if not launch.by_slurm:
        return next(dist.rendezvous("env://", launch.rank, launch.size, timeout=_JOIN_TIME))[0]
    host, port = launch.rendezvous_address
    is_host = launch.rank == 0
    listener = None
    if is_host and host == "127.0.0.1":  # torch would listen on every interface
        try:
            listener = socket.create_server((host, port)).detach()
        except OSError as error:
            raise RuntimeError(f"port {port}: {error.strerror}") from None
    return dist.TCPStore(host, port, launch.size, is_host, _JOIN_TIME, False, master_listen_fd=listener)
