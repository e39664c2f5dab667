"""Two ranks as threads on loopback, with real gloo and a stand-in for NCCL."""

import itertools
import os
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from types import SimpleNamespace

import pytest
import torch
import torch.distributed as dist

from pipeline.errors import ConfigError, WorkerError
from pipeline.ranks import rendezvous, torch_collective
from pipeline.ranks.launch import Launch
from pipeline.ranks.torch_collective import TorchCollective
from pipeline.training.signals import Interrupted
from tests.support.running import free_port

ON_A_GPU = SimpleNamespace(is_cuda=True)  # all that the stand-in needs of a tensor


class Nccl:
    """Keeps what is done with it. An exchange ends if `answers` is set."""

    Options = SimpleNamespace

    def __init__(self, store, rank, size, options):
        self.error_handling = os.environ.get("TORCH_NCCL_ASYNC_ERROR_HANDLING")
        self.timeout = options._timeout
        self.answers = True
        self.calls = []
        self.groups[rank] = self

    def eager_connect_single_device(self, device):
        self.calls.append("connect")

    def allreduce(self, tensors):
        return SimpleNamespace(is_completed=lambda: self.answers, wait=lambda: self.calls.append("wait"))

    def abort(self):
        self.calls.append("abort")


@pytest.fixture(autouse=True)
def one_node(monkeypatch):
    variables = {"SLURM_JOB_ID": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    for name, value in (variables | {"GLOO_SOCKET_IFNAME": "lo"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(torch_collective, "_runs", itertools.repeat(0))
    monkeypatch.setattr(torch_collective, "_SHORTEST_SILENCE", 0.2)
    yield
    rendezvous.open_store.cache_clear()


@pytest.fixture
def nccl(monkeypatch):
    """The stand-in groups that have been built, by rank."""
    monkeypatch.setattr(Nccl, "groups", {}, raising=False)
    monkeypatch.setattr(dist, "ProcessGroupNCCL", Nccl, raising=False)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: SimpleNamespace(uuid=device.index))
    return Nccl.groups


@pytest.fixture
def never():
    """A call that blocks until the test is over."""
    is_over = threading.Event()
    yield lambda *_: is_over.wait()
    is_over.set()


def on_both(work, timeout_seconds=30, check_signals=lambda: None):
    """Run `work(collective)` on two ranks, and return each one's exception, or None."""
    both_have_finished = threading.Barrier(2)

    def run(rank):
        with TorchCollective(Launch(rank, 2, rank, True), timeout_seconds, check_signals) as collective:
            try:
                work(collective)
            finally:
                both_have_finished.wait(30)

    with ThreadPoolExecutor(2) as pool:
        return [future.exception() for future in [pool.submit(run, rank) for rank in range(2)]]


def use_own_gpu(collective):
    collective.use_device(torch.device("cuda", collective.rank))


def test_a_rank_on_a_cpu_beside_one_on_a_gpu_is_refused_on_both(nccl):
    errors = on_both(lambda collective: collective.use_device(torch.device(["cuda:0", "cpu"][collective.rank])))
    assert [type(error) for error in errors] == [ConfigError] * 2
    assert "Rank 1" in str(errors[0])
    assert not nccl


def test_ranks_that_share_a_gpu_do_without_nccl(nccl, caplog):
    assert on_both(lambda collective: collective.use_device(torch.device("cuda", 0))) == [None] * 2
    assert not nccl
    assert caplog.text.count("share a GPU") == 1


def test_nccl_leaves_failures_to_the_heartbeat_and_is_closed_at_the_end(nccl, monkeypatch):
    monkeypatch.setenv("TORCH_NCCL_ASYNC_ERROR_HANDLING", "1")  # as torchrun does

    def work(collective):
        use_own_gpu(collective)
        collective.all_reduce(ON_A_GPU)

    assert on_both(work) == [None] * 2
    for group in nccl[0], nccl[1]:
        assert group.error_handling == "0"
        assert group.timeout > timedelta(days=1)
        assert group.calls == ["connect", "wait", "abort"]  # by the wait, the current stream follows NCCL's


def fall_silent_in_an_exchange(nccl, afterwards=lambda: None):
    def work(collective):
        use_own_gpu(collective)
        if collective.rank == 1:
            collective._heartbeat.stop()
            return
        nccl[0].answers = False
        try:
            collective.all_reduce(ON_A_GPU)
        finally:
            afterwards()

    return work


def test_nccl_is_aborted_before_the_last_save_when_a_rank_is_lost(nccl, monkeypatch):
    monkeypatch.setattr(torch_collective, "_SHORTEST_SILENCE", 1.0)
    calls = []
    error, _ = on_both(fall_silent_in_an_exchange(nccl, lambda: calls.extend(nccl[0].calls)), timeout_seconds=1)
    assert isinstance(error, WorkerError)
    assert "rank 1 has been silent" in str(error)
    assert "interface lo" in str(error)
    assert calls == ["connect", "abort"]


def test_a_wait_for_a_silent_rank_hears_a_signal_even_with_no_timeout(nccl):
    def check_signals():
        if 0 in nccl and not nccl[0].answers:
            raise Interrupted(signal.SIGTERM)

    error, _ = on_both(fall_silent_in_an_exchange(nccl), None, check_signals)
    assert isinstance(error, Interrupted)


def test_nccls_set_up_hears_a_signal(nccl, never, monkeypatch):
    def check_signals():
        if len(nccl) == 2:
            raise Interrupted(signal.SIGTERM)

    monkeypatch.setattr(Nccl, "eager_connect_single_device", never)
    assert [type(error) for error in on_both(use_own_gpu, check_signals=check_signals)] == [Interrupted] * 2


def test_an_error_of_nccl_is_given_whole(nccl, monkeypatch):
    def refuse(*_):
        raise RuntimeError("NCCL error in: init\nLast error:\nDuplicate GPU detected\nException raised from create")

    monkeypatch.setattr(Nccl, "eager_connect_single_device", refuse)
    error, _ = on_both(use_own_gpu)
    assert "Duplicate GPU detected" in str(error)
    assert "Exception raised" not in str(error)


def test_a_host_name_that_maps_to_loopback_is_named_with_its_cure(never, monkeypatch):
    monkeypatch.delenv("GLOO_SOCKET_IFNAME")
    monkeypatch.setattr(socket, "gethostbyname", lambda name: "127.0.1.1")
    monkeypatch.setattr(dist, "ProcessGroupGloo", never)
    for error in on_both(lambda collective: None, timeout_seconds=0.2):
        assert isinstance(error, WorkerError)
        assert "127.0.1.1" in str(error)
        assert "GLOO_SOCKET_IFNAME" in str(error)


@pytest.mark.parametrize("rank", [0, 1])
def test_a_rank_that_is_left_alone_names_the_address_that_it_tried(rank, never, monkeypatch):
    def unreachable_store(*arguments, **keywords):
        never()
        raise TimeoutError  # a result would be cached as the store, and the next test would get it

    monkeypatch.setattr(rendezvous, "JOIN_SECONDS", 0.3)
    if rank == 1:
        monkeypatch.setattr(dist, "TCPStore", unreachable_store)
    alone = TorchCollective(Launch(rank, 2, rank, True), 30, lambda: None)
    with pytest.raises(WorkerError, match=f"127.0.0.1:{os.environ['MASTER_PORT']}"), alone:
        pass


def test_ranks_that_start_again_meet_each_other_and_not_what_the_store_holds_of_earlier_starts(monkeypatch):
    def exchange(collective):
        assert collective.gather(collective.rank) == [0, 1]

    monkeypatch.setattr(rendezvous, "JOIN_SECONDS", 1.0)
    with pytest.raises(WorkerError), TorchCollective(Launch(0, 2, 0, True), 30, lambda: None):
        pass  # its partner never came
    monkeypatch.setattr(rendezvous, "JOIN_SECONDS", 30.0)
    for _ in range(2):
        assert on_both(exchange) == [None] * 2


@pytest.mark.parametrize("sizes", [(0, 10), (4000, 4078), (4079, 10), (10, 100_000)])
def test_values_of_any_size_are_gathered_whole(sizes):
    values = [bytes(index % 251 for index in range(size)) for size in sizes]

    def exchange(collective):
        assert collective.gather(values[collective.rank]) == values

    assert on_both(exchange) == [None] * 2
