"""Two ranks with a batch each must learn what one rank learns from both batches."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from pipeline.algorithms.on_policy import Learner
from pipeline.algorithms.schedules import Rates
from pipeline.config.schema import AlgoConfig
from pipeline.ranks.collective import Collective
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
    for minibatch, fresh in learner.minibatches(batch):
        learner.update(minibatch, fresh, Rates(0.01, 0.01))


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_gradients_and_normalisers_are_those_of_the_joint_batch(reduction):
    # RMSProp with a large eps, since Adam's first step hides a gradient's size.
    algo = AlgoConfig(loss_reduction=reduction, normalize_advantages=False, optimizer="rmsprop", max_grad_norm=None)
    table, barrier = {}, threading.Barrier(2)
    alone, *ranks = (
        Learner(build_model(), algo, True, 0, team)
        for team in (None, Threads(0, table, barrier), Threads(1, table, barrier))
    )
    batch = play(alone.model)
    sequences = torch.arange(batch.valid.shape[1])
    train(alone, batch)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(train, ranks, [batch.select(sequences[:1]), batch.select(sequences[1:])]))
    for rank in ranks:
        assert rank.steps == alone.steps
        torch.testing.assert_close(rank.model.state_dict(), alone.model.state_dict(), rtol=1e-4, atol=1e-6)
