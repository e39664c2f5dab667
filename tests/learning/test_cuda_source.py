from pipeline.accel.cuda_source import CudaSource
from pipeline.data.round_buffer import RoundBuffer
from pipeline.transport.arena import Arena
from pipeline.transport.ring import Ring
from tests.models.builders import build_model
from tests.support.paper_cuda import gpu  # noqa: F401
from tests.support.rings import addresses_of, layout_of


def test_looking_ahead_neither_spoils_the_round_in_training_nor_releases_the_next(gpu):  # noqa: F811
    with Arena() as arena:
        layout = layout_of(build_model(), rollouts=3, steps=2)
        (address,) = addresses_of(arena, layout, 4)
        ring, source = Ring(address), CudaSource([Ring(address)], [RoundBuffer(layout, 4, True, [], pinned=True)], gpu)
        source.open()
        assert source.take() is None
        for rollout in range(3):
            ring.rows["reward"][rollout] = rollout
            ring.filled.send()
        for rollout in range(3):
            batch = source.take().batch
            source.look_ahead()
            source.look_ahead()
            assert batch.reward.device == gpu
            assert batch.reward.unique().tolist() == [rollout]
            source.release()
            assert source.readers[0].granted == 3 + rollout + 1
        assert source.take() is None
