"""A log that a run appends to. A full disk costs it rows, but does not end the run."""

import logging
from pathlib import Path

log = logging.getLogger(__name__)


class LogFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = path.open("ab", buffering=0)
        self.size = self._file.tell()
        self._is_failing = False

    def append(self, text: str) -> None:
        """Append all of the text or none, so that no later row is joined to half of this one."""
        content = text.encode(errors="backslashreplace")
        if not content:
            return
        try:
            rest = memoryview(content)
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            self._file.truncate(self.size)
            if not self._is_failing:
                log.warning("Rows are being left out of %s: %s. Make room on its disk.", self._path, error.strerror)
            self._is_failing = True
        else:
            self.size += len(content)
            self._is_failing = False

    def close(self) -> None:
        self._file.close()
