"""A replay buffer's files. Segments are written in pieces as they come, so a checkpoint has little left to write."""

import logging
import zlib
from collections import defaultdict, deque
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from pipeline.files import read_if_present, write_atomically
from pipeline.transport.blocks import Arrays

log = logging.getLogger(__name__)

REPLAY_FORMAT = 1  # of the pieces, and of what a checkpoint says about them
_PIECE_BYTES = 4 * 2**20
_PINNED_CHECKPOINTS = 2  # so that there is one to fall back on


class Piece(NamedTuple):
    """One file. A checkpoint lists its pieces with their checksums, so one of another history cannot pass for them."""

    first_start: int  # the number in the buffer of its first start
    starts: int
    checksum: int

    @property
    def name(self) -> str:
        return f"{self.first_start:012d}_{self.checksum:08x}.safetensors"


class PieceFolder:
    """Writes pieces, and deletes those that neither the buffer nor the latest checkpoints need."""

    def __init__(self, path: Path, pieces: list[Piece]) -> None:
        """`pieces` are those of the checkpoint that the run goes on from. Nothing is changed before the first write."""
        self.path = path
        self.pieces = pieces
        self._pinned: deque[list[Piece]] = deque([list(pieces)], maxlen=_PINNED_CHECKPOINTS)
        self._unwritten: list[Arrays] = []
        self._unwritten_bytes = 0
        self._unwritten_starts = range(0)
        self._on_disk: set[str] | None = None  # None until the folder has been listed
        self._has_warned = False

    def add(self, segment: Arrays, starts: range, oldest_start: int) -> None:
        """Take a segment that the buffer has just been given. `starts` are the numbers that its starts got."""
        self._unwritten_starts = range(self._unwritten_starts.start if self._unwritten else starts.start, starts.stop)
        self._unwritten.append(segment)
        self._unwritten_bytes += sum(array.nbytes for array in segment.values())
        if self._unwritten_bytes >= _PIECE_BYTES:
            self.flush(oldest_start)

    def flush(self, oldest_start: int, pin: bool = False) -> None:
        """Write what is left. With `pin`, keep the present pieces for a checkpoint that the run could go on from."""
        if self._unwritten:
            self._write()
        self.pieces = [piece for piece in self.pieces if piece.first_start + piece.starts > oldest_start]
        if pin:
            self._pinned.append(list(self.pieces))
        self._delete_unneeded()

    def read(self, piece: Piece) -> list[Arrays] | None:
        """Return a piece's segments, or None if it is lost or damaged. Raise `UnreadableFile` if that may pass."""
        content = read_if_present(self.path / piece.name)
        if content is None or zlib.crc32(content) != piece.checksum:
            return None
        segments: dict[int, Arrays] = defaultdict(dict)
        for key, array in safetensors.numpy.load(content).items():
            number, name = key.split("/")
            segments[int(number)][name] = array
        return [segments[number] for number in sorted(segments)]

    def _write(self) -> None:
        arrays = {
            f"{number}/{name}": np.ascontiguousarray(array)
            for number, segment in enumerate(self._unwritten)
            for name, array in segment.items()
        }
        content = safetensors.numpy.save(arrays, {"format": str(REPLAY_FORMAT)})
        piece = Piece(self._unwritten_starts.start, len(self._unwritten_starts), zlib.crc32(content))
        self.pieces.append(piece)  # even if it is not written, so that a resume knows of the gap
        self._unwritten = []
        self._unwritten_bytes = 0
        try:
            # The learner does not wait for the disk, since a piece that a power cut spoils costs only itself.
            write_atomically(self.path / piece.name, content, durable=False)
        except OSError as error:
            if not self._has_warned:
                self._has_warned = True
                log.warning(
                    "Replay is not saved in %s: %s. A resume would lack those steps.", self.path, error.strerror
                )
        else:
            self._listing().add(piece.name)

    def _delete_unneeded(self) -> None:
        needed = {piece.name for pieces in (self.pieces, *self._pinned) for piece in pieces}
        for name in self._listing() - needed:
            with suppress(OSError):
                (self.path / name).unlink()
        self._listing().intersection_update(needed)

    def _listing(self) -> set[str]:
        if self._on_disk is None:
            patterns = "[0-9]*_*.safetensors", ".*.partial"
            self._on_disk = {path.name for pattern in patterns for path in self.path.glob(pattern)}
        return self._on_disk
