"""What evaluations leave on disk: their history and the best weights. A resumed run goes on from these."""

import io
import logging
import math
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pipeline.files import write_atomically
from pipeline.runs.folder import RunFolder

if TYPE_CHECKING:
    from pipeline.evaluation import Scores

log = logging.getLogger(__name__)


class EvaluationFiles:
    """Writes evaluations.npz and the best checkpoint. A run that starts at `steps` above 0 first reads them."""

    def __init__(self, folder: RunFolder, log_path: Path | None, best_path: Path | None, steps: int) -> None:
        self._history_file = (log_path or folder.path) / "evaluations.npz"
        self._best_file = (best_path or folder.checkpoints) / folder.best_checkpoint.name
        self._info_file = self._best_file.with_name("best_model_info.txt")
        self._columns: dict[str, list[Any]] = {"timesteps": [], "results": [], "ep_lengths": [], "successes": []}
        self.has_successes = False
        self._best_on_disk = -math.inf
        if steps:
            self._read(up_to=steps)

    @property
    def mean_returns(self) -> list[float]:
        return [float(np.mean(returns)) for returns in self._columns["results"]]

    def add(self, steps: int, scores: "Scores", checkpoint: Path) -> None:
        """Add an evaluation to the history, and keep its checkpoint if it is the best so far."""
        self._columns["timesteps"].append(steps)
        self._columns["results"].append(scores.returns)
        self._columns["ep_lengths"].append(scores.lengths)
        self._columns["successes"].append([bool(success) for success in scores.successes])
        if any(success is not None for success in scores.successes):
            self.has_successes = True
        mean = float(np.mean(scores.returns))
        try:
            if mean > self._best_on_disk:
                write_atomically(self._best_file, checkpoint.read_bytes())
                write_atomically(self._info_file, f"best model at step: {steps}\nbest model reward: {mean}\n".encode())
                self._best_on_disk = mean
            self._write_history()
        except OSError as error:
            log.warning("The evaluation at %d steps was not written: %s.", steps, error.strerror)

    def _write_history(self) -> None:
        arrays: dict[str, Any] = {name: _table(column) for name, column in self._columns.items()}
        if not self.has_successes:
            del arrays["successes"]
        content = io.BytesIO()
        np.savez(content, **arrays)
        write_atomically(self._history_file, content.getvalue())

    def _read(self, up_to: int) -> None:
        """Read the best score on disk, and the history up to that step."""
        # The best score may be from after the checkpoint that a killed run goes back to. It still counts.
        with suppress(OSError, ValueError, IndexError):
            self._best_on_disk = float(self._info_file.read_text().split()[-1])
        if not self._history_file.exists():
            return
        try:
            with np.load(self._history_file) as file:
                stored = dict(file)
            self.has_successes = "successes" in stored
            kept = stored["timesteps"] <= up_to
            stored.setdefault("successes", np.zeros_like(stored["results"], bool))
            self._columns = {name: [_unpadded(row) for row in stored[name][kept]] for name in self._columns}
            self._write_history()
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            log.warning("The earlier evaluations in %s cannot be used: %s.", self._history_file, error)


def _table(rows: list[Any]) -> np.ndarray:
    """Return rows as one array, padded with NaN where a resume has changed n_eval_episodes."""
    sizes = set(map(np.size, rows))
    if len(sizes) <= 1:
        return np.array(rows)
    return np.array([[*row, *[math.nan] * (max(sizes) - len(row))] for row in rows])


def _unpadded(row: np.ndarray) -> Any:
    return (row[~np.isnan(row)] if row.ndim else row).tolist()
