import os
import pickle
import subprocess
import sys
import time

import numpy as np
import pytest

from pipeline.transport.arena import Arena
from pipeline.transport.weights import WeightsMailbox, create_mailboxes
from tests.support.running import DEADLINE_SECONDS, environ
from tests.support.weights import weights


@pytest.fixture
def address():
    with Arena() as arena:
        yield create_mailboxes(arena, weights(0), count=1)[0]


def read(mailbox):
    """The version, and the distinct values in the arrays."""
    with mailbox.reading() as (arrays, version):
        return version, {float(extreme(array)) for array in arrays.values() for extreme in (np.min, np.max)}


def test_nothing_is_there_before_an_offer(address):
    assert not WeightsMailbox(address).take()


def test_a_newer_offer_replaces_an_unread_one(address):
    learner, predictor = WeightsMailbox(address), WeightsMailbox(address)
    learner.offer(weights(1), 1)
    learner.offer(weights(2), 2)
    assert predictor.take()
    assert read(predictor) == (2, {2})


def test_weights_are_taken_once(address):
    learner, predictor = WeightsMailbox(address), WeightsMailbox(address)
    learner.offer(weights(1), 1)
    predictor.take()
    read(predictor)
    assert not predictor.take()


def test_an_offer_is_turned_down_while_the_predictor_reads(address):
    learner, predictor = WeightsMailbox(address), WeightsMailbox(address)
    learner.offer(weights(1), 1)
    predictor.take()
    assert not learner.offer(weights(2), 2)
    assert read(predictor) == (1, {1})


def test_weights_are_never_read_torn_while_another_process_writes(address):
    script = "import pickle, sys, tests.support.weights as w; w.keep_offering(pickle.loads(bytes.fromhex(sys.argv[1])))"
    argv = [sys.executable, "-c", script, pickle.dumps(address).hex()]
    predictor, readings, deadline = WeightsMailbox(address), [], time.monotonic() + DEADLINE_SECONDS
    learner = subprocess.Popen(argv, env=environ(), pass_fds=[address.block.file.descriptor])
    try:
        while len(readings) < 200 and time.monotonic() < deadline:
            if predictor.take():
                readings.append(read(predictor))
            os.sched_yield()
    finally:
        learner.kill()
        learner.wait()
    assert len(readings) == 200
    assert [(version, values) for version, values in readings if values != {version}] == []
