"""Two ranks with a batch each must learn what one rank learns from both batches."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from pipeline.ranks.collective import Collective
from tests.learning.algorithms import runtime_of, updates_on
from tests.models.builders import build_model, play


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
