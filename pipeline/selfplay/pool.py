"""The pool's folder: opponents' weights, and an index that says which files are the pool's own."""

import json
import logging
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from pipeline.errors import ConfigError
from pipeline.files import SET_ASIDE, require_readable_format, set_aside, try_to_lock, write_atomically
from pipeline.selfplay.errors import OutsidePool

log = logging.getLogger(__name__)

POOL_FORMAT = 1
_INDEX = "pool.json"
_WEIGHTS = re.compile(r"opponents/\d+_[\w.-]+\.safetensors")
_ELSEWHERE = "Give this run another opponent_pool_path, or null for one in its own folder."


def weights_of(pool_folder: Path, number: int) -> Path:
    """Return the file of an opponent's weights. It takes no lock, so any process may call it.

    It raises KeyError or OSError for a number that the pool does not hold.
    """
    name = json.loads((pool_folder / _INDEX).read_bytes())["files"][str(number)]
    try:
        return inside(pool_folder, name)
    except OutsidePool as error:
        raise PermissionError(str(error)) from None


def inside(pool_folder: Path, path: str | Path) -> Path:
    """Resolve `path` from the pool's folder, following links, and raise `OutsidePool` if it leads out."""
    found = Path(os.path.realpath(pool_folder / path))
    if not found.is_relative_to(os.path.realpath(pool_folder)):
        raise OutsidePool(f"{path} leads outside the pool. Copy the file into {pool_folder}.")
    return found


def _delete_partials(path: Path) -> None:
    for partial in path.parent.glob(f".{path.name}.*.partial"):
        partial.unlink(missing_ok=True)


class Pool:
    """The files of a pool of opponents. It holds the folder's lock until it is closed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.standings: dict[str, Any] = {}  # the league's part of the index
        self._files: dict[int, str] = {}
        self.next_number = 1
        try:
            (folder / "opponents").mkdir(parents=True, exist_ok=True)
            self._lock = (folder / ".pool.lock").open("a")
        except OSError as error:
            raise ConfigError(f"Cannot write to {folder}: {error.strerror}. {_ELSEWHERE}") from None
        try:
            self._claim()
            inside(folder, "opponents")
            self._read()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._lock.close()

    def path_of(self, number: int) -> Path | None:
        return self.folder / self._files[number] if number in self._files else None

    def reserve(self, opponent_id: str) -> tuple[int, Path]:
        """Return a number and a path for new weights. The index names the file first, so a kill leaves no stray one."""
        while True:
            number = self.next_number
            self.next_number += 1
            name = f"opponents/{number:04}_{opponent_id}.safetensors"
            if not os.path.lexists(self.folder / name):  # a file that is there already is not the pool's
                break
        self._files[number] = name
        self.write()
        return number, self.folder / name

    def keep_only(self, numbers: Collection[int]) -> None:
        """Delete the files that the pool wrote for any opponent but these."""
        for number in self._files.keys() - numbers:
            path = self.folder / self._files[number]
            path.unlink(missing_ok=True)
            _delete_partials(path)
            del self._files[number]

    def set_aside_all_but(self, numbers: Collection[int]) -> None:
        """Set aside the files that the pool wrote for any opponent but these."""
        # All leave the index first, so that one that cannot be moved is not deleted later.
        paths = [self.folder / self._files.pop(number) for number in self._files.keys() - numbers]
        count = sum(map(os.path.lexists, paths))
        for path in paths:
            set_aside(path)
            _delete_partials(path)
        if count:
            log.info("%d earlier opponent(s) are set aside in %s", count, self.folder / "opponents" / SET_ASIDE)

    def write(self) -> None:
        """Write the index."""
        index = {"format": POOL_FORMAT, "next_number": self.next_number, "files": self._files}
        write_atomically(self.folder / _INDEX, json.dumps(index | {"standings": self.standings}, indent=1).encode())

    def _claim(self) -> None:
        if not try_to_lock(self._lock, self.folder):
            raise ConfigError(f"Another run is using the pool {self.folder}. {_ELSEWHERE}")

    def _read(self) -> None:
        path = self.folder / _INDEX
        for partial in self.folder.glob(f".{_INDEX}.*.partial"):
            partial.unlink()
        if not path.exists():
            return
        try:
            index = json.loads(path.read_bytes())
            version = index["format"]
            if version <= POOL_FORMAT:
                self.next_number = int(index["next_number"])
                self.standings = dict(index["standings"])
                self._files = {int(number): name for number, name in index["files"].items()}
                if not all(map(_WEIGHTS.fullmatch, self._files.values())):
                    raise ValueError("it names a file that no pool writes")
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise ConfigError(
                f"{path} is damaged or is not a pool's index ({error}). Move it away to begin a new pool."
            ) from None
        require_readable_format(path, version, POOL_FORMAT)
