import numpy as np

from pipeline.data.cuda_source import CudaSource
from pipeline.transport.arena import Arena
from pipeline.transport.ring import Doorbells, Ring, RingShape, create_rings
from tests.support.paper_cuda import gpu  # noqa: F401

SHAPE = RingShape(3, 2, (((1,), np.dtype(np.float32)),), action_size=1, mask_size=0, state_size=0, log_keys=0)


def test_looking_ahead_neither_spoils_the_round_in_training_nor_releases_the_next(gpu):  # noqa: F811
    with Arena() as arena:
        (address,) = create_rings(arena, SHAPE, [(range(4), Doorbells(*[arena.semaphore()] * 3))])
        ring, feed = Ring(address), CudaSource([Ring(address)], 4, [], gpu)
        feed.open()
        assert feed.take() is None
        for rollout in range(3):
            ring.arrays["reward"][rollout] = rollout
            ring.filled.send()
        for rollout in range(3):
            batch, _ = feed.take()
            feed.look_ahead()
            feed.look_ahead()
            assert batch.reward.device == gpu
            assert batch.reward.unique().tolist() == [rollout]
            feed.release()
            assert feed.lanes[0].granted == 3 + rollout + 1
        assert feed.take() is None
