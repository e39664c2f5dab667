"""Taking back what a start has written, when it is refused before it trains."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pipeline.errors import ConfigError, EnvError
from pipeline.runs.folder import RunFolder

REFUSALS = (ConfigError, EnvError)


class Claim:
    """One start's hold on a run folder. Until it is confirmed, a refusal leaves no trace of that start."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self.is_confirmed = False

    @contextmanager
    def held(self) -> Iterator[None]:
        """Create the folder and hold its lock."""
        folder = self._folder
        new_folders = [path for path in (folder.path, *folder.path.parents) if not os.path.lexists(path)]
        had_lock = os.path.lexists(folder.lock)
        with folder.locked():
            first_files = (folder.config, folder.versions, folder.environment, folder.log)
            new_files = [path for path in first_files if not os.path.lexists(path)]
            if not had_lock:
                new_files.append(folder.lock)
            log_size = folder.log.stat().st_size if folder.log.exists() else None
            try:
                yield
            except REFUSALS:
                if not self.is_confirmed:
                    with suppress(OSError):  # such as a folder that another run has begun to use
                        if log_size is not None:
                            os.truncate(folder.log, log_size)
                        for path in new_files:
                            path.unlink(missing_ok=True)
                        for path in new_folders:
                            path.rmdir()
                raise
