"""The cap on the disk that recorded episodes use."""

import logging
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pipeline.files import is_out_of_room

log = logging.getLogger(__name__)

_BLOCK = 4096  # bytes; a small file takes one whole


class Allowance:
    """One environment's share of the cap on disk use."""

    def __init__(self, megabytes: float, shares: int) -> None:
        self._megabytes, self._limit = megabytes, megabytes * 1e6 / shares
        self._episodes: deque[dict[Path, int]] = deque()  # each one's files and their sizes
        self._written = self._expected = 0
        self._said: set[str] = set()

    def begin_episode(self) -> None:
        self._episodes.append({})

    def add(self, path: Path, size: int) -> None:
        self._episodes[-1][path] = blocks = -(-size // _BLOCK) * _BLOCK
        self._written += blocks

    def inherit(self, files: list[Path]) -> None:
        """Count an episode that is on the disk already."""
        self.begin_episode()
        for path in files:
            with suppress(FileNotFoundError):
                self.add(path, path.stat().st_size)

    def expect(self, size: int | None) -> None:
        """Count bytes of a table that is still in memory. None when it is about to be written."""
        self._expected = 0 if size is None else self._expected + size

    def make_room(self) -> bool:
        """False if the newest episode is too large by itself."""
        while self._written + self._expected > self._limit:
            if len(self._episodes) == 1:
                self._say("one episode fills them, so it is recorded only that far")
                return False
            self._say("the oldest episodes are being dropped")
            for path, size in reversed(self._episodes.popleft().items()):  # the header first
                path.unlink(missing_ok=True)
                self._written -= size
        return True

    @contextmanager
    def despite_full_disk(self) -> Iterator[None]:
        """A recording is not worth the run."""
        try:
            yield
        except OSError as error:
            if not is_out_of_room(error):
                raise
            if "full" not in self._said:
                self._said.add("full")
                log.warning("Trajectories are being left out: %s. Make room on their disk.", error.strerror)

    def _say(self, what: str) -> None:
        if what not in self._said:
            self._said.add(what)
            log.warning("Trajectories are capped at %g MB (snapshots.max_megabytes): %s.", self._megabytes, what)
