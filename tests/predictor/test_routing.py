"""A real predictor on real rings, with the test as its actor and its learner."""

from contextlib import ExitStack
from functools import partial

import numpy as np
import pytest
import torch

from pipeline.accel.flat import FlatWeights
from pipeline.actor.seating import Seating
from pipeline.algorithms.interface import Progress
from pipeline.models.forward_pass import ForwardPass
from pipeline.modes.publisher import MailboxPublisher
from pipeline.predictor.latest_weights import LatestWeightsRouter
from pipeline.predictor.network import NetworkSpec
from pipeline.predictor.predictor import Predictor, PredictorJob
from pipeline.transport.arena import Arena
from pipeline.transport.gauges import BATCHES, create_gauges, open_gauge
from pipeline.transport.ring import NOBODY, Ring
from pipeline.transport.semaphores import Tokens
from tests.models.builders import build_model
from tests.support.rings import addresses_of, answers, layout_of, random_request

CPU = torch.device("cpu")


class Others(Seating):
    """Its frozen networks are these models, numbered from 1."""

    def __init__(self, models):
        self.models = models

    def frozen_networks(self, role, build):
        networks = {number: build() for number in range(1, len(self.models) + 1)}
        for network, model in zip(networks.values(), self.models, strict=True):
            network.model.load_state_dict(model.state_dict())
        return networks.get


class Bench:
    def __init__(self, stack, widths, seeds=(1,), max_batch=1024, names=()):
        self.stack, arena = stack, stack.enter_context(Arena())
        self.models = [build_model(seed=seed, lstm=[4]) for seed in seeds]
        addresses = addresses_of(arena, layout_of(self.models[0], names=names), *widths)
        self.rings = [Ring(address) for address in addresses]
        spec = NetworkSpec(self.models[0].spec, CPU, False, True)
        self.mailboxes = [MailboxPublisher(arena, FlatWeights(self.models[0]), Progress(updates=7)).connect(0)]
        policies = [(spec, self.mailboxes[0])]
        router = partial(LatestWeightsRouter, policies=policies, max_batch=max_batch, seating=Others(self.models[1:]))
        (gauge,) = create_gauges(arena, 1)
        self.gauge = open_gauge(gauge)
        job = PredictorJob(device=CPU, accelerate=True, make_router=router, rings=addresses, doorbell="", gauge=gauge)
        self.predictor = Predictor(job, stack)

    def ask(self, ring):
        request = random_request(self.models[0], False, ring.width)
        ring.state[:] = request.pop("state")
        for name, values in request.items():
            ring.rows[name][0, 0] = values
        ring.request(0, 0)

    def expected_values(self, ring, policy=0):
        model = self.models[policy]
        return answers(ForwardPass(model, ring.layout, ring.width), model, False, ring.width)["value"]


@pytest.fixture
def bench():
    with ExitStack() as stack:
        yield partial(Bench, stack)


def test_waiting_requests_share_a_batch_and_each_gets_its_own_answer(bench):
    run = bench([2, 3, 4], max_batch=5)
    for ring in run.rings:
        run.ask(ring)
    assert run.predictor.step()
    assert [ring.take_reply() for ring in run.rings] == [[7], [7], None]
    assert run.predictor.step() and not run.predictor.step()
    assert (run.rings[2].take_reply(), run.gauge[BATCHES]) == ([7], 2)
    for ring in run.rings:
        np.testing.assert_allclose(ring.slots["value"], run.expected_values(ring), atol=1e-6)


def test_a_request_that_is_larger_than_max_batch_is_still_answered(bench):
    run = bench([8, 8], max_batch=4)
    run.ask(run.rings[0])
    assert run.predictor.step()
    assert run.rings[0].take_reply() == [7]


def test_nothing_is_answered_before_the_first_weights_have_come(bench):
    run = bench([3])
    (ring,), unread = run.rings, Tokens(run.mailboxes[0].unread)
    assert unread.take()  # as the learner does while it writes
    run.ask(ring)
    assert not run.predictor.step()
    assert ring.take_reply() is None
    unread.post()
    assert run.predictor.step()
    assert ring.take_reply() == [7]
    np.testing.assert_allclose(ring.slots["value"], run.expected_values(ring), atol=1e-6)


def test_each_column_is_answered_by_the_policy_that_it_names(bench):
    run = bench([5], seeds=(1, 2), names=("player",))
    (ring,), missing = run.rings, 9
    ring.network[:] = 1, 0, NOBODY, 1, missing
    run.ask(ring)
    assert run.predictor.step()
    first, second = (run.expected_values(ring, policy) for policy in range(2))
    np.testing.assert_allclose(ring.slots["value"], [second[0], first[1], 0, second[3], first[4]], atol=1e-6)
    assert (ring.take_reply(), ring.network.tolist()) == ([7], [1, 0, NOBODY, 1, 0])


def test_a_request_in_which_nobody_asks_gets_its_reply(bench):
    run = bench([2], names=("player",))
    run.rings[0].network[:] = NOBODY
    run.ask(run.rings[0])
    assert run.predictor.step()
    assert (run.rings[0].take_reply(), run.gauge[BATCHES]) == ([7], 0)
