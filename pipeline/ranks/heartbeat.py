"""Noticing a rank that is frozen, or whose node has vanished: its connections stay open, and say nothing."""

import threading
from contextlib import suppress

from torch.distributed import Store

BEAT_SECONDS = 0.5


class Heartbeat:
    """Beats from a thread, to go on through a long callback. Rank 0 listens to all the others, and they to it."""

    def __init__(self, store: Store, rank: int, size: int) -> None:
        self._store = store
        self._rank = rank
        self.heard = dict.fromkeys([0] if rank else range(1, size), 0)  # each one's beats so far
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._beat, name="heartbeat", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(2 * BEAT_SECONDS)

    def _beat(self) -> None:
        with suppress(RuntimeError):  # the store has gone, and the silence says so
            while not self._stopping.wait(BEAT_SECONDS):
                self._store.add(f"beats/{self._rank}", 1)
                self.heard = {other: self._store.add(f"beats/{other}", 0) for other in self.heard}
