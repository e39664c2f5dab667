"""The batch source of a learner on a GPU. The next round is gathered and uploaded while the GPU works on this one."""

from collections.abc import Sequence
from itertools import cycle

import torch

from pipeline.accel.cuda import wait_for
from pipeline.data.ring_reader import RingReader
from pipeline.data.ring_source import RingSource
from pipeline.data.round_buffer import RoundBuffer
from pipeline.data.source import Round
from pipeline.transport.ring import Ring


class CudaSource(RingSource):
    """A `RingSource` that prefetches. Rounds come and are released in the same order, so the lag is the same."""

    def __init__(self, rings: list[Ring], buffers: Sequence[RoundBuffer], device: torch.device) -> None:
        """The buffers must be page-locked."""
        super().__init__(rings, buffers)
        self._uploads = torch.cuda.Stream(device)
        self._device_batches = [
            cycle([buffer.batch.map(lambda like: torch.empty_like(like, device=device)) for _ in range(2)])
            for buffer in buffers
        ]
        self._ahead: tuple[Round, list[RingReader]] | None = None

    def take(self) -> Round | None:
        self.look_ahead()
        if self._ahead is None:
            return None
        round_, used_up = self._ahead
        self._ahead = None
        self._used_up += used_up
        computing = torch.cuda.current_stream(self._uploads.device)
        computing.wait_stream(self._uploads)
        self._uploads.wait_stream(computing)  # the next upload overwrites the last round
        return round_

    def look_ahead(self) -> None:
        if self._ahead is not None:
            return
        wait_for(self._uploads)  # it may still be reading the page-locked batch
        gathered = self._gather()
        if gathered is not None:
            round_, used_up = gathered
            batch = next(self._device_batches[round_.policy])
            with torch.cuda.stream(self._uploads):
                batch.load(round_.batch)
            self._ahead = round_._replace(batch=batch), used_up
