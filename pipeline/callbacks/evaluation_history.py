"""The scores of a run's evaluations on disk. A resumed run goes on from these."""

import io
import json
import logging
import math
import time
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pipeline.files import SET_ASIDE, aside_path, read_if_present, set_aside, write_atomically
from pipeline.runs.folder import FOLDER_FORMAT, RunFolder
from pipeline.runs.identity import RUN_ID, RunIdentity

if TYPE_CHECKING:
    from pipeline.evaluation import Scores

log = logging.getLogger(__name__)

_ALWAYS_ARCHIVED = 100  # evaluations; an archive of up to this many is rewritten at each
_GROWTH = 1.1  # a longer one is rewritten once it has grown by this factor, so the cost for each stays level
_LONGEST_LAG_SECONDS = 60.0


class _Evaluation(NamedTuple):
    """One row of the archive's arrays, which have these names."""

    timesteps: int
    results: list[float]
    ep_lengths: list[int]
    successes: list[bool] | None  # None if no final info had `is_success`


class EvaluationHistory:
    """Writes evaluations.npz. Between two rewrites of a long one, new scores are appended to a file beside it."""

    def __init__(self, folder: RunFolder, log_path: Path | None, identity: RunIdentity) -> None:
        self._run_id = identity.run_id
        self._owns_unmarked = log_path is None or identity.began_without_id  # files that name no run
        self._archive = (log_path or folder.path) / folder.evaluations.name
        self._newest = self._archive.with_name(folder.newest_evaluations.name)
        self._evaluations: list[_Evaluation] = []
        self.has_successes = False
        self._archived = 0
        self._archived_at = time.monotonic()
        self._owns_files = False  # until then, files at these paths are damaged or another run's

    @property
    def mean_returns(self) -> list[tuple[int, float]]:
        """The steps and the mean return of each evaluation."""
        return [(each.timesteps, float(np.mean(each.results))) for each in self._evaluations]

    def read(self) -> None:
        """Read what earlier starts of the run have written."""
        archive = read_if_present(self._archive)
        try:
            if archive is not None and not self._is_own(io.BytesIO(archive)):
                raise ValueError("they are another run's")
            self._evaluations = [] if archive is None else _unpack(archive)
        except Exception as error:  # zipfile, zlib and numpy's parser share no base class
            log.warning("The earlier evaluations in %s cannot be used: %s.", self._archive, error)
            return
        self._archived = len(self._evaluations)
        self._owns_files = True
        for line in (read_if_present(self._newest) or b"").splitlines():
            with suppress(ValueError, TypeError, KeyError):  # a kill may have cut the line short
                entry = json.loads(line)
                if entry["number"] >= self._archived and self._names_this_run(entry):
                    self._evaluations.append(_checked(_Evaluation(**entry["evaluation"])))
        self.has_successes = any(each.successes is not None for each in self._evaluations)

    def cut(self, steps: int) -> None:
        """Set aside the evaluations after that step, which the run is about to make again."""
        later = [each for each in self._evaluations if each.timesteps > steps]
        self._evaluations = [each for each in self._evaluations if each.timesteps <= steps]
        try:
            if later:
                self._archived = 0
                self._owns_files = False  # if the next line fails, the whole archive is set aside at the next write
                write_atomically(aside_path(self._archive), _pack(later, self.has_successes, self._run_id))
                self._owns_files = True
            if later or (self._owns_files and self._newest.exists()):
                self._write_archive()
        except OSError as error:
            log.warning("%s was not cut back to the checkpoint: %s.", self._archive, error.strerror)

    def add(self, steps: int, scores: "Scores") -> None:
        successes = None
        if any(success is not None for success in scores.successes):
            self.has_successes = True
            successes = list(map(bool, scores.successes))
        evaluation = _Evaluation(steps, list(map(float, scores.returns)), scores.lengths, successes)
        self._evaluations.append(evaluation)
        count = len(self._evaluations)
        is_stale = time.monotonic() - self._archived_at > _LONGEST_LAG_SECONDS
        if count <= _ALWAYS_ARCHIVED or count >= self._archived * _GROWTH or is_stale:
            self.flush()
            return
        # If this fails, the next rewrite warns. The line end comes first, so that no line is joined to half of one.
        entry = {"number": count - 1, RUN_ID: self._run_id, "evaluation": evaluation._asdict()}
        with suppress(OSError), self._newest.open("a", encoding="utf-8") as file:
            file.write("\n" + json.dumps(entry))

    def flush(self) -> None:
        """Bring the archive up to date."""
        if self._archived == len(self._evaluations):
            return
        try:
            self._write_archive()
        except OSError as error:
            log.warning(
                "The evaluation at %d steps was not written: %s.", self._evaluations[-1].timesteps, error.strerror
            )

    def _names_this_run(self, note: dict[str, Any]) -> bool:
        return note[RUN_ID] == self._run_id if RUN_ID in note else self._owns_unmarked

    def _is_own(self, archive: Path | io.BytesIO) -> bool:
        with zipfile.ZipFile(archive) as file:
            return self._names_this_run(json.loads(file.comment or b"{}"))

    def _has_been_replaced(self) -> bool:
        """Return whether another run has written the archive since this one did."""
        try:
            return not self._is_own(self._archive)
        except FileNotFoundError:
            return False
        except (zipfile.BadZipFile, ValueError, TypeError):
            return True

    def _write_archive(self) -> None:
        if not self._owns_files or self._has_been_replaced():
            if self._archive.exists():
                log.warning("The earlier %s is moved to %s/.", self._archive, SET_ASIDE)
            set_aside(self._archive)
            set_aside(self._newest)
            self._owns_files = True
        write_atomically(self._archive, _pack(self._evaluations, self.has_successes, self._run_id))
        self._newest.unlink(missing_ok=True)
        self._archived = len(self._evaluations)
        self._archived_at = time.monotonic()


def _checked(evaluation: _Evaluation) -> _Evaluation:
    """Return an evaluation that was read from JSON, or raise ValueError if the archive could not hold it."""
    steps, results, lengths, successes = evaluation
    rows: list[Any] = [results, lengths] if successes is None else [results, lengths, successes]
    has_rows = all(isinstance(row, list) and 0 < len(row) == len(results) for row in rows)
    if not (isinstance(steps, int) and has_rows and np.array([[steps] * len(results), *rows]).dtype.kind in "if"):
        raise ValueError("it is not an evaluation")
    return evaluation


def _pack(evaluations: list[_Evaluation], with_successes: bool, run_id: str) -> bytes:
    arrays: dict[str, Any] = {
        "timesteps": np.array([each.timesteps for each in evaluations]),
        "results": _table([each.results for each in evaluations]),
        "ep_lengths": _table([each.ep_lengths for each in evaluations]),
    }
    if with_successes:
        arrays["successes"] = _table([each.successes or [False] * len(each.results) for each in evaluations])
    content = io.BytesIO()
    np.savez(content, **arrays)
    with zipfile.ZipFile(content, "a") as file:
        # The id is not an array, since readers expect each array to have a row per evaluation.
        file.comment = json.dumps({"format": FOLDER_FORMAT, RUN_ID: run_id}).encode()
    return content.getvalue()


def _unpack(archive: bytes) -> list[_Evaluation]:
    with np.load(io.BytesIO(archive)) as file:
        arrays = dict(file)
    if len({len(array) for array in arrays.values()}) > 1:
        raise ValueError("its arrays differ in length")
    return [
        _Evaluation(
            timesteps=int(steps),
            results=_unpadded(arrays["results"][row]),
            ep_lengths=_unpadded(arrays["ep_lengths"][row]),
            successes=_unpadded(arrays["successes"][row]) if "successes" in arrays else None,
        )
        for row, steps in enumerate(arrays["timesteps"])
    ]


def _table(rows: list[Any]) -> np.ndarray:
    """Return rows as one array, padded with NaN where a resume has changed n_eval_episodes."""
    sizes = set(map(len, rows))
    if len(sizes) <= 1:
        return np.array(rows)
    return np.array([[*row, *[math.nan] * (max(sizes) - len(row))] for row in rows])


def _unpadded(row: np.ndarray) -> list[Any]:
    return row[~np.isnan(row)].tolist()
