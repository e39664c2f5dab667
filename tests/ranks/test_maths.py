"""Two ranks with a batch each must learn what one rank learns from both batches."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from pipeline.accel.recording import RECORDERS
from pipeline.ranks.collective import Collective
from tests.learning.algorithms import DESCENT, runtime_of, updates_on
from tests.models.builders import build_model, play
from tests.support.paper_cuda import gpu  # noqa: F401


class Threads(Collective):
    size = 2

    def __init__(self, rank, table, barrier):
        self.rank, self.table, self.barrier = rank, table, barrier

    def all_reduce(self, tensor):
        self.table[self.rank] = tensor.clone()
        self.barrier.wait(10)
        tensor.copy_(self.table[0] + self.table[1])
        self.barrier.wait(10)


def train(learner, batch):
    return sum(update.new_steps for update in updates_on(learner, batch))


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_gradients_and_normalisers_are_those_of_the_joint_batch(reduction):
    # RMSProp with a large eps, since Adam's first step hides a gradient's size.
    algo = {"loss_reduction": reduction, "normalize_advantages": False, "optimizer": "rmsprop", "max_grad_norm": None}
    table, barrier = {}, threading.Barrier(2)
    alone, *ranks = (
        runtime_of(build_model(), collective, **algo)
        for collective in (None, Threads(0, table, barrier), Threads(1, table, barrier))
    )
    batch = play(alone.algorithm.model)
    sequences = torch.arange(batch.valid.shape[1])
    steps = train(alone, batch)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(train, ranks, [batch.select(sequences[:1]), batch.select(sequences[1:])])) == [steps] * 2
    expected = alone.algorithm.model.state_dict()
    for rank in ranks:
        torch.testing.assert_close(rank.algorithm.model.state_dict(), expected, rtol=1e-4, atol=1e-6)


def two_ranks(with_graphs):
    """Train two ranks for three rounds, and return them."""
    table, barrier = {}, threading.Barrier(2)
    ranks = [runtime_of(build_model(), Threads(rank, table, barrier), epochs=2) for rank in range(2)]
    for rank in with_graphs:
        ranks[rank].algorithm.use_graphs(RECORDERS["cpu"])
    with ThreadPoolExecutor(2) as pool:
        for seed in range(3):
            list(pool.map(train, ranks, [play(build_model(seed=2 * seed + rank)) for rank in range(2)]))
    return [rank.algorithm for rank in ranks]


@pytest.mark.parametrize("with_graphs", [[0, 1], [1]], ids=["both", "one"])
def test_graphs_that_end_at_each_exchange_give_the_very_bits_of_eager_updates(with_graphs):
    graphed, eager = two_ranks(with_graphs), two_ranks([])
    assert [rank for rank in range(2) if graphed[rank].graph_fallback.status == "used"] == with_graphs
    for rank in graphed:
        torch.testing.assert_close(rank.model.state_dict(), eager[0].model.state_dict(), rtol=0, atol=0)


class WithItsTwin(Collective):
    """One of two ranks that have the same rows."""

    size = 2
    exchanges = 0

    def all_reduce(self, tensor):
        self.exchanges += 1
        tensor.mul_(2)


def test_cuda_graphs_make_the_exchanges_of_eager_launches_and_no_others(gpu):  # noqa: F811
    graphed, eager = (runtime_of(build_model().to(gpu), WithItsTwin(), epochs=2, **DESCENT) for _ in range(2))
    graphed.algorithm.use_graphs(RECORDERS["cuda"])
    for batch in [play(build_model(seed=seed)) for seed in range(3)]:
        assert train(graphed, batch) == train(eager, batch)
    assert graphed.algorithm.graph_fallback.status == "used"
    assert graphed.algorithm.collective.exchanges == eager.algorithm.collective.exchanges
    weights = (each.algorithm.model.state_dict() for each in (graphed, eager))
    torch.testing.assert_close(*weights, rtol=1e-3, atol=1e-4)
