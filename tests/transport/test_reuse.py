"""The arena's file does not grow when a block takes the place of another."""

import os
from types import SimpleNamespace

import numpy as np

from pipeline.modes.publisher import MailboxPublisher
from pipeline.transport.arena import Arena
from pipeline.transport.weights import WeightsBuffer, WeightsMailbox


def mebibytes(count):
    return {"x": ((count * 2**20,), np.dtype(np.uint8))}


def size_of(arena):
    return os.fstat(arena.file.descriptor).st_size


def test_a_new_predictor_gets_the_space_of_the_old_mailbox_and_a_token_of_its_own():
    weights = {"w": np.arange(5000.0)}
    with Arena() as arena:
        publisher = MailboxPublisher(arena, SimpleNamespace(to_arrays=lambda: weights), SimpleNamespace(updates=0))
        sizes = set()
        for _ in range(4):
            address = publisher.connect(0)
            assert WeightsMailbox(address).take()  # and the predictor dies with the token
            np.testing.assert_equal(WeightsBuffer(address.block).arrays, weights)
            sizes.add(size_of(arena))
    assert len(sizes) == 1


def test_released_space_is_used_again_zeroed_and_only_once_its_arrays_are_dropped():
    with Arena() as arena:
        first, second = arena.allocate([mebibytes(1)] * 2, cure="")
        array = second.open()["x"]
        array[:] = 7
        arena.release(first)
        arena.release(second)
        arena.allocate([mebibytes(2)], cure="")
        assert (size_of(arena), array.min()) == (4 * 2**20, 7)
        del array
        stale = first.open()  # as in a worker that has yet to get its next job
        (joined,) = arena.allocate([mebibytes(2)], cure="")
        assert (size_of(arena), joined.open()["x"].max(), stale["x"].max()) == (4 * 2**20, 0, 0)
