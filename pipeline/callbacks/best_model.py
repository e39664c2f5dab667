"""The best weights that a run has scored, on disk."""

import logging
import math
import os
import re
from collections.abc import Mapping
from pathlib import Path

from pipeline.files import SET_ASIDE, read_if_present, set_aside, write_atomically
from pipeline.runs.checkpoint_file import DamagedCheckpoint, read_checkpoint_file
from pipeline.runs.folder import RunFolder
from pipeline.runs.identity import RunIdentity

log = logging.getLogger(__name__)

_INFO = re.compile(rb"best model at step: (\d+)\s+best model reward: (-?(?:inf|\d+\.?\d*(?:e[-+]\d+)?))\s")


class BestModel:
    """Writes best_model.safetensors and the note of its score. It overwrites only this run's worse weights."""

    def __init__(self, folder: RunFolder, save_path: Path | None, identity: RunIdentity) -> None:
        self._identity = identity
        self._file = (save_path or folder.checkpoints) / folder.best_checkpoint.name
        self._info_file = self._file.with_name(folder.best_info.name)
        self._score: float | None = None  # None while the file is missing, damaged or another run's

    def read(self, scores_by_steps: Mapping[int, float]) -> None:
        """Find the score of the weights that earlier starts of the run have left.

        They may be from after the checkpoint that a killed run goes back to. They still count.
        """
        if not os.path.lexists(self._file):
            if self._info_file.exists():
                log.warning("%s is missing. The next evaluation replaces it.", self._file)
            return
        try:
            fields, _ = read_checkpoint_file(self._file)
        except DamagedCheckpoint as error:
            log.warning("%s. The next evaluation replaces it.", error.problem)
            return
        if not self._identity.wrote(self._file):
            log.warning("%s is another run's. The next evaluation sets it aside.", self._file)
            return
        steps = fields["progress"]["steps"]
        info = _INFO.search(read_if_present(self._info_file) or b"")
        self._score = float(info[2]) if info and int(info[1]) == steps else scores_by_steps.get(steps)

    def offer(self, checkpoint: Path, steps: int, score: float) -> None:
        """Keep a copy of the checkpoint if its score is the best so far."""
        best = -math.inf if self._score is None else self._score
        if not score > best:
            return
        try:
            # Another run may be writing to the same path just now.
            if self._score is None or not self._identity.wrote(self._file):
                if self._file.exists():
                    log.warning("The earlier %s is moved to %s/.", self._file, SET_ASIDE)
                set_aside(self._file)
                set_aside(self._info_file)
            write_atomically(self._file, checkpoint.read_bytes())
            self._score = score
            write_atomically(self._info_file, f"best model at step: {steps}\nbest model reward: {score}\n".encode())
        except OSError as error:
            log.warning("The best model, at %d steps, was not written: %s.", steps, error.strerror)
