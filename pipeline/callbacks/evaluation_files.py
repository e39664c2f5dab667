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
    def __init__(self, folder: RunFolder, log_path: Path | None, best_path: Path | None, steps: int) -> None:
        """`steps` is where training starts."""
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
        row = steps, scores.returns, scores.lengths, list(map(bool, scores.successes))
        for column, value in zip(self._columns.values(), row, strict=True):
            column.append(value)
        self.has_successes |= any(success is not None for success in scores.successes)
        try:
            if (mean := float(np.mean(scores.returns))) > self._best_on_disk:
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
        np.savez(content := io.BytesIO(), **arrays)
        write_atomically(self._history_file, content.getvalue())

    def _read(self, up_to: int) -> None:
        # It may be from after the checkpoint that a killed run goes back to, and is still the best that there is.
        with suppress(OSError, ValueError, IndexError):
            self._best_on_disk = float(self._info_file.read_text().split()[-1])
        if not self._history_file.exists():
            return
        try:
            with np.load(self._history_file) as file:
                stored = dict(file)
            self.has_successes, kept = "successes" in stored, stored["timesteps"] <= up_to
            stored.setdefault("successes", np.zeros_like(stored["results"], bool))
            self._columns = {name: [_unpadded(row) for row in stored[name][kept]] for name in self._columns}
            self._write_history()
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            log.warning("The earlier evaluations in %s cannot be used: %s.", self._history_file, error)


def _table(rows: list[Any]) -> np.ndarray:
    """Padded with NaN, where a resume has changed n_eval_episodes."""
    if len(sizes := set(map(np.size, rows))) <= 1:
        return np.array(rows)
    return np.array([[*row, *[math.nan] * (max(sizes) - len(row))] for row in rows])


def _unpadded(row: np.ndarray) -> Any:
    return (row[~np.isnan(row)] if row.ndim else row).tolist()
