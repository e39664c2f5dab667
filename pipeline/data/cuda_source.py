"""The feed of a learner on a GPU. The next round is gathered and uploaded while the GPU works on this one."""

from itertools import cycle

import torch

from pipeline.accel.cuda import wait_for
from pipeline.data.batch import Batch
from pipeline.data.ring_source import RingReader, RingSource
from pipeline.runs.episodes import Episodes
from pipeline.transport.ring import Ring


class CudaSource(RingSource):
    """Rounds come in the same order, and are released at the same points, so the policy lag is the same."""

    def __init__(self, rings: list[Ring], sequences: int, log_keys: list[str], device: torch.device) -> None:
        super().__init__(rings, sequences, log_keys, pinned=True)
        self._uploads = torch.cuda.Stream(device)
        self._spare = cycle([self._batch.map(lambda like: torch.empty_like(like, device=device)) for _ in range(2)])
        self._ahead: tuple[Batch, Episodes, list[RingReader]] | None = None

    def take(self) -> tuple[Batch, Episodes] | None:
        self.look_ahead()
        if not self._ahead:
            return None
        (batch, episodes, used_up), self._ahead = self._ahead, None
        self._used_up += used_up
        computing = torch.cuda.current_stream(self._uploads.device)
        computing.wait_stream(self._uploads)
        self._uploads.wait_stream(computing)  # the next upload overwrites the last round
        return batch, episodes

    def look_ahead(self) -> None:
        if self._ahead:
            return
        wait_for(self._uploads)  # it may still be reading the page-locked batch
        in_training, self._used_up = self._used_up, []
        if taken := super().take():
            batch = next(self._spare)
            with torch.cuda.stream(self._uploads):
                batch.load(taken[0])
            self._ahead = batch, taken[1], self._used_up
        self._used_up = in_training
