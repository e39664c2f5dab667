"""The cap on the disk space that recorded episodes use."""

import logging
import math
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pipeline.files import is_out_of_room

log = logging.getLogger(__name__)

_BLOCK = 4096  # bytes; a small file takes one whole


class DiskQuota:
    """One environment's share of `snapshots.max_megabytes`. It deletes the oldest episodes to stay within it."""

    def __init__(self, megabytes: float, shares: int) -> None:
        self._megabytes = megabytes
        self._limit = megabytes * 1e6 / shares
        self._episodes: deque[dict[Path, int]] = deque()  # each one's files and their sizes
        self._written = 0  # bytes on disk
        self._expected = 0  # bytes of the table that is still in memory
        self._warned: set[str] = set()

    def begin_episode(self) -> None:
        self._episodes.append({})

    def add(self, path: Path, size: int) -> None:
        """Count a file of the newest episode."""
        size_on_disk = math.ceil(size / _BLOCK) * _BLOCK
        self._episodes[-1][path] = size_on_disk
        self._written += size_on_disk

    def inherit(self, files: list[Path]) -> None:
        """Count an episode that is on the disk already."""
        self.begin_episode()
        for path in files:
            with suppress(FileNotFoundError):
                self.add(path, path.stat().st_size)

    def expect(self, size: int) -> None:
        """Count bytes that were added to the table in memory."""
        self._expected += size

    def clear_expected(self) -> None:
        """Stop counting the table in memory, which is about to be written and counted as a file."""
        self._expected = 0

    def make_room(self) -> bool:
        """Delete old episodes until the rest fit. Return False if the newest is too large by itself."""
        while self._written + self._expected > self._limit:
            if len(self._episodes) == 1:
                self._warn_once("one episode fills them, so it is recorded only that far")
                return False
            self._warn_once("the oldest episodes are being dropped")
            oldest = self._episodes.popleft()
            for path, size in reversed(oldest.items()):  # the header first, so that no episode is found half deleted
                path.unlink(missing_ok=True)
                self._written -= size
        return True

    @contextmanager
    def despite_full_disk(self) -> Iterator[None]:
        """Turn a full disk into one warning, because a recording is not worth ending the run for."""
        try:
            yield
        except OSError as error:
            if not is_out_of_room(error):
                raise
            if "full" not in self._warned:
                self._warned.add("full")
                log.warning("Trajectories are being left out: %s. Make room on their disk.", error.strerror)

    def _warn_once(self, what: str) -> None:
        if what not in self._warned:
            self._warned.add(what)
            log.warning("Trajectories are capped at %g MB (snapshots.max_megabytes): %s.", self._megabytes, what)
