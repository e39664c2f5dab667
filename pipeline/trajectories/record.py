"""One episode's files: its header, its table and its snapshots."""

import csv
import glob
import io
import json
import re
import sys
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple, Self

from pipeline.envs.calls import EnvCall
from pipeline.errors import ConfigError
from pipeline.files import write_atomically
from pipeline.trajectories.origin import Origin
from pipeline.trajectories.snapshot import (
    TRAJECTORY_FORMAT,
    Snapshot,
    pickled_calls,
    require_known_format,
    unpickle_calls,
)

_LOGS = "event_logs"
_SNAPSHOTS = "serialised_state"
_ORIGINS = "environments"


@dataclass
class Row:
    """One row of an episode's table.

    Row t holds what step t gave (row 0, the reset), and the action that was taken next.
    """

    observation: str  # a digest
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False
    info: str = "{}"
    action: str = ""

    @property
    def ended(self) -> bool:
        return self.terminated or self.truncated


class Difference(NamedTuple):
    """One value in which two episodes differ."""

    step: int
    field: str
    ours: Any
    theirs: Any


_COLUMNS = ["episode_id", "env_time", "agent_id", *(field.name for field in fields(Row))]


class Record:
    """A recorded episode in memory, and the reading and writing of its files."""

    def __init__(self, data_dir: str | Path, ep_id: str | None = None) -> None:
        self.data_dir = Path(data_dir).absolute()
        self.ep_id = ep_id or str(uuid.uuid4())
        if not re.fullmatch(r"\w[\w.-]*", self.ep_id):
            raise ConfigError(f"ep_id={ep_id!r} names files. Use letters, digits, and _ . or - after the first.")
        self.seed: int | None = None
        self.agent_id = 0
        self.rows: list[Row] = []
        self.calls: list[tuple[int, EnvCall]] = []  # each with the step after which it came; -1 is before the reset
        self.snapshot_dir = self.data_dir / _SNAPSHOTS
        self._origin: Origin | str | None = None  # a file's name, until it is needed

    def __len__(self) -> int:
        """Return the number of steps taken."""
        return max(0, len(self.rows) - 1)

    def __bool__(self) -> bool:
        """Return True, even for an episode with no steps."""
        return True

    @property
    def table_path(self) -> Path:
        return self._log_file("tsv")

    @property
    def origin(self) -> Origin:
        if self._origin is None:
            raise ConfigError(f"{self.ep_id} has no recorded episode. Open one with Trajectory.load_existing.")
        if isinstance(self._origin, str):
            self._origin = Origin.load(self.data_dir / _ORIGINS / self._origin)
        return self._origin

    @origin.setter
    def origin(self, origin: Origin) -> None:
        self._origin = origin

    def put_snapshots_under(self, folder: Path) -> None:
        self.snapshot_dir = folder.absolute() / _SNAPSHOTS

    def snapshot_steps(self) -> list[int]:
        """Return the steps that have a snapshot on disk, in order."""
        prefix = f"{self.ep_id}_step"
        paths = self.snapshot_dir.glob(f"{glob.escape(prefix)}*.pkl")
        steps = (path.stem.removeprefix(prefix) for path in paths)
        return sorted(int(step) for step in steps if step.isdecimal())

    def latest_snapshot_step(self, up_to: int) -> int | None:
        return max((step for step in self.snapshot_steps() if step <= up_to), default=None)

    def snapshot_path(self, step: int) -> Path:
        return self.snapshot_dir / f"{self.ep_id}_step{step:04d}.pkl"

    def snapshot(self, step: int) -> Snapshot:
        return Snapshot.load(self.snapshot_path(step))

    def persist(self) -> list[Path]:
        """Write the table, the calls and the header, and return their paths. Calling it again rewrites them.

        The header is written last, because an episode is found by its header.
        """
        origin_file = self.data_dir / _ORIGINS / self.origin.file_name if self._origin else None
        if origin_file and not origin_file.exists():
            write_atomically(origin_file, self.origin.content, durable=False)
        table = io.StringIO()
        writer = csv.writer(table, delimiter="\t", lineterminator="\n")
        writer.writerow(_COLUMNS)
        writer.writerows((self.ep_id, step, self.agent_id, *vars(row).values()) for step, row in enumerate(self.rows))
        header = {
            "format": TRAJECTORY_FORMAT,
            "seed": self.seed,
            "agent_id": self.agent_id,
            "steps": len(self),
            "environment": origin_file and origin_file.name,
            "snapshot_dir": None if self.snapshot_dir == self.data_dir / _SNAPSHOTS else str(self.snapshot_dir),
        }
        contents = {self.table_path: table.getvalue().encode()}
        if self.calls:
            contents[self._log_file("calls.pkl")] = pickled_calls(self.calls)
        contents[self._log_file("json")] = json.dumps(header).encode()
        for path, content in contents.items():
            write_atomically(path, content, durable=False)
        return list(contents)

    @classmethod
    def load_existing(cls, data_dir: str | Path, ep_id: str) -> Self:
        record = cls(data_dir, ep_id)
        try:
            record._read()
        except (OSError, KeyError, TypeError, ValueError, csv.Error) as error:
            if isinstance(error, ConfigError):
                raise
            raise ConfigError(f"Episode {ep_id} in {data_dir} is missing or damaged: {error!r}.") from None
        return record

    @staticmethod
    def locate(path: str | Path) -> list[tuple[Path, str]]:
        """Return the data folder and id of each episode under a folder, or of the one that `path` is a file of."""
        path = Path(path).absolute()
        headers = [path.with_suffix(".json")] if path.is_file() else sorted(path.rglob("*.json"))
        return [(header.parents[1], header.stem) for header in headers if header.parent.name == _LOGS]

    def _read(self) -> None:
        header = json.loads(self._log_file("json").read_bytes())
        require_known_format(header["format"], self._log_file("json"))
        self.seed = header["seed"]
        self.agent_id = header["agent_id"]
        self._origin = header["environment"]
        self.snapshot_dir = Path(header["snapshot_dir"] or self.snapshot_dir)
        self.rows = list(self._read_rows())
        if self._origin and len(self.rows) <= header["steps"]:
            raise ConfigError(f"{self.table_path} lacks step {len(self.rows)} of agent {self.agent_id}.")
        self.calls = unpickle_calls(self._log_file("calls.pkl"))

    def _read_rows(self) -> Iterator[Row]:
        """Yield the table's rows, up to the first that is missing or cut short."""
        csv.field_size_limit(sys.maxsize)  # an info or an action can be longer than the default allows
        with self.table_path.open(encoding="utf-8-sig", newline="") as file:
            for step, cells in enumerate(csv.DictReader(file, delimiter="\t")):
                if None in cells.values() or int(cells["env_time"]) != step:
                    return
                yield Row(
                    observation=cells["observation"],
                    reward=float(cells["reward"]),
                    terminated=cells["terminated"].lower() == "true",
                    truncated=cells["truncated"].lower() == "true",
                    info=cells["info"],
                    action=cells["action"],
                )

    def _log_file(self, suffix: str) -> Path:
        return self.data_dir / _LOGS / f"{self.ep_id}.{suffix}"
