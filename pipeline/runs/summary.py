"""summary.json, which is also what `pipeline.train` returns."""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from pipeline.files import write_atomically
from pipeline.runs.folder import FOLDER_FORMAT, RunFolder


@dataclass
class Result:
    run_dir: Path
    format: int = FOLDER_FORMAT
    status: str = "failed"  # finished, stopped, interrupted or failed
    reason: str = ""
    steps: int = 0
    episodes: int = 0
    seconds: float = 0.0  # of training, without start-up
    startup_seconds: float = 0.0
    steps_per_second: float = 0.0
    mean_return: float | None = None
    restarts: int = 0
    weights_sha256: str | None = None
    graphs: dict[str, str] | None = field(default=None, init=False)  # the status of the learner's and the predictor's
    roles: dict[str, dict[str, Any]] | None = field(default=None, init=False)  # mean_return and episodes, of several

    @classmethod
    def read(cls, folder: RunFolder) -> Self | None:
        """Return the folder's summary, or None if it is missing or damaged."""
        try:
            fields = {**json.loads(folder.summary.read_bytes())}
            graphs = fields.pop("graphs", None)
            roles = fields.pop("roles", None)
            result = cls(folder.path, **fields)
        except (OSError, ValueError, TypeError):
            return None
        result.graphs = graphs
        result.roles = roles
        totals = result.steps, result.episodes, result.seconds, result.restarts, result.mean_return or 0
        return result if all(isinstance(total, int | float) for total in totals) else None

    def write(self) -> None:
        fields = dataclasses.asdict(self)
        del fields["run_dir"]  # the folder may be moved
        if self.roles is None:
            del fields["roles"]
        write_atomically(RunFolder(self.run_dir).summary, (json.dumps(fields, indent=2) + "\n").encode())
