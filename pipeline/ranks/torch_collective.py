"""A collective over `torch.distributed`: NCCL for tensors on GPUs, and gloo for everything else."""

import ctypes
import itertools
import math
import pickle
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any, Self, TypeVar

import cloudpickle
import torch
import torch.distributed as dist
from torch import Tensor

from pipeline.errors import WorkerError
from pipeline.ranks import nccl, rendezvous
from pipeline.ranks.background import call_in_background
from pipeline.ranks.collective import Collective
from pipeline.ranks.heartbeat import BEAT_SECONDS, Heartbeat
from pipeline.ranks.launch import Launch

T = TypeVar("T")

_SHORTEST_SILENCE = 8 * BEAT_SECONDS
_LONGEST_SILENCE = 60.0  # seconds; a live rank sends heartbeats whatever its environments do
_FOR_EVER = timedelta(days=7)  # torch's own limit on an exchange; the heartbeat decides instead
_ABORT_SECONDS = 10.0
_SHORTEST_SLEEP = 5e-5
_LONGEST_SLEEP = 0.02
_USUAL_MESSAGE_BYTES = 4096  # a round's status fits, and so takes one exchange
_runs = itertools.count()  # of this process; a sweep's jobs must not find each other's keys


class TorchCollective(Collective):
    """The collective of several ranks. Each of its waits ends if another rank falls silent."""

    def __init__(self, launch: Launch, timeout_seconds: float | None, check_signals: Callable[[], None]) -> None:
        self.rank = launch.rank
        self.size = launch.size
        self.local_rank = launch.local_rank
        self._launch = launch
        self._check_signals = check_signals
        self._patience = max(_SHORTEST_SILENCE, min(timeout_seconds, _LONGEST_SILENCE)) if timeout_seconds else math.inf

    def __enter__(self) -> Self:
        try:
            prefix = f"pipeline/{next(_runs)}"
            self._store, self._addresses = rendezvous.meet(self._launch, prefix, self._check_signals)
        except RuntimeError as error:
            host, port = self._launch.rendezvous_address
            raise WorkerError(
                f"Rank {self.rank} of {self.size} cannot reach the others at {host}:{port}: {_cause(error)}\nCheck "
                "MASTER_ADDR and MASTER_PORT. If each task is a run of its own, use topology.distributed=false."
            ) from None
        self._hosts: Any = self._connect("gloo", self._build_gloo, min(self._patience, _LONGEST_SILENCE))
        self._devices: Any = None
        self._heartbeat = Heartbeat(self._store, self.rank, self.size)
        self._is_stuck = False
        self._is_nccl_open = False
        return self

    def __exit__(self, *_: object) -> None:
        self._heartbeat.stop()
        self._abort_nccl()  # each exchange has been waited for, and a gentler end could wait for a lost rank
        if self._is_stuck:
            # Their destructors would wait for the exchange that never ends, at the interpreter's exit too.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object((self._hosts, self._devices)))
        del self._hosts, self._devices  # closes the connections, by which any rank that is waiting learns of it

    def use_device(self, device: torch.device) -> None:
        if not nccl.suits_nccl(self.gather(nccl.placement_of(device)), self.rank):
            return
        group = nccl.build_group(dist.PrefixStore("devices", self._store), self.rank, self.size, _FOR_EVER)
        with self.in_step():
            self._connect("NCCL", lambda: group.eager_connect_single_device(device), rendezvous.JOIN_SECONDS)
        self._devices = group
        self._is_nccl_open = True

    def gather(self, value: T) -> list[T]:
        message = cloudpickle.dumps(value)
        received = self._gather_bytes(message, _USUAL_MESSAGE_BYTES)
        longest = max(length for length, _ in received)
        if longest > _USUAL_MESSAGE_BYTES:
            received = self._gather_bytes(message, longest)
        return [pickle.loads(content) for _, content in received]  # a pickle knows its own end

    def all_reduce(self, tensor: Tensor) -> None:
        self._exchange(self._group_for(tensor), lambda group: group.allreduce([tensor]))

    def broadcast(self, tensor: Tensor) -> None:
        self._exchange(self._group_for(tensor), lambda group: group.broadcast([tensor]))

    def _gather_bytes(self, message: bytes, room: int) -> list[tuple[int, bytes]]:
        """Return the length of each rank's message, and the message cut or padded to `room`."""
        packet = struct.Struct(f"<Q{room}s")
        own = torch.frombuffer(bytearray(packet.pack(len(message), message)), dtype=torch.uint8)
        everyone = [torch.empty_like(own) for _ in range(self.size)]
        self._exchange(self._hosts, lambda group: group.allgather([everyone], [own]))
        return [packet.unpack(each.numpy().data) for each in everyone]

    def _group_for(self, tensor: Tensor) -> Any:
        return self._devices if tensor.is_cuda and self._devices is not None else self._hosts

    def _build_gloo(self) -> Any:
        return dist.ProcessGroupGloo(dist.PrefixStore("hosts", self._store), self.rank, self.size, _FOR_EVER)

    def _connect(self, library: str, connect: Callable[[], T], seconds: float) -> T:
        try:
            return call_in_background(connect, seconds, self._check_signals)
        except RuntimeError as error:
            raise WorkerError(
                f"Rank {self.rank} of {self.size} cannot connect to the others through {library}: {_cause(error)}\n"
                f"The ranks are on {', '.join(dict.fromkeys(self._addresses))}. No other node can reach an address "
                f"that starts with 127. Set {library.upper()}_SOCKET_IFNAME to an interface that joins the nodes."
            ) from None

    def _abort_nccl(self) -> None:
        """End NCCL's kernels, which would otherwise spin on the GPU through the last save."""
        if not self._is_nccl_open:
            return
        self._is_nccl_open = False
        with suppress(RuntimeError):  # the run is ending, and its checkpoint matters more
            call_in_background(self._devices.abort, _ABORT_SECONDS, lambda: None)

    def _exchange(self, group: Any, start: Callable[[Any], Any]) -> None:
        try:
            with self.in_step():
                if self.is_broken:
                    raise RuntimeError("an earlier exchange failed")
                self._wait(start(group), _pause_for_gloo if group is self._hosts else _pause_for_nccl)
        except RuntimeError as error:
            self._check_signals()  # one that is sent to all may have ended the other rank first
            raise WorkerError(
                f"Rank {self.rank} has lost another rank, whose output may say why. The same command resumes "
                f"the run. The cause here: {_cause(error)}"
            ) from None
        finally:
            if self.is_broken:
                self._abort_nccl()

    def _wait(self, work: Any, pause: Callable[[Any, float], float]) -> None:
        """Wait for an exchange. Only time asleep here counts as silence, so a job that is suspended loses no rank."""
        waited = 0.0
        last_heard = {rank: (beats, 0.0) for rank, beats in self._heartbeat.heard.items()}
        self._is_stuck = True
        while not work.is_completed():
            waited += pause(work, waited)
            for rank, beats in self._heartbeat.heard.items():
                if beats != last_heard[rank][0]:
                    last_heard[rank] = beats, waited
                self._check_silence(rank, waited - last_heard[rank][1])
        self._is_stuck = False
        work.wait()

    def _check_silence(self, rank: int, seconds: float) -> None:
        if seconds > self._patience:
            raise RuntimeError(f"rank {rank} has been silent for {self._patience:g} s, on {self._addresses[rank]}.")
        if seconds > _SHORTEST_SILENCE:  # ranks that answer stop together, at the next round
            self._check_signals()


def _pause_for_gloo(work: Any, _waited: float) -> float:
    """Sleep until the work is done, for at most the seconds that are returned."""
    with suppress(RuntimeError):  # the time is up, or the work has failed, which its next `wait` raises again
        work.wait(timedelta(seconds=_LONGEST_SLEEP))
    return _LONGEST_SLEEP


def _pause_for_nccl(_work: Any, waited: float) -> float:
    """Sleep for the seconds that are returned. NCCL takes a `wait` that runs out of time for a failure."""
    seconds = min(_LONGEST_SLEEP, max(_SHORTEST_SLEEP, waited / 8))
    time.sleep(seconds)
    return seconds


def _cause(error: RuntimeError) -> str:
    """Return an error's message without torch's C++ stack. NCCL names the cause on the last line before that."""
    return " ".join(str(error).partition("Exception raised from")[0].split())
