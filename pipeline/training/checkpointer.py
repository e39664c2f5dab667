"""Writing checkpoints that a run can go on from: on request, by the clock, and at the end."""

import logging
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pipeline.callbacks import CallbackList, state
from pipeline.config.schema import RecoveryConfig
from pipeline.errors import TrainingError
from pipeline.ranks.collective import Collective
from pipeline.runs.checkpoints import save_checkpoint
from pipeline.runs.folder import RunFolder, steps_of
from pipeline.training.run_state import RunState

log = logging.getLogger(__name__)

_TIMED_KEPT = 2  # so that there is one to fall back on


class Checkpointer:
    """Decides when checkpoints are written and under which names, and deletes the old ones of the clock."""

    def __init__(
        self,
        *,
        run_state: RunState,
        callbacks: CallbackList,
        folder: RunFolder,
        config: RecoveryConfig,
        collective: Collective,
        resumes_between_rounds: bool,
        earlier: Mapping[str, Any],  # the progress of the checkpoint that the run goes on from, or nothing
    ) -> None:
        self._run_state = run_state
        self._callbacks = callbacks
        self._folder = folder
        self._config = config
        self._collective = collective
        self.resumes_between_rounds = resumes_between_rounds
        self._resumed_at = earlier.get("steps"), earlier.get("updates")
        self._resumable_steps = earlier.get("steps")  # of the newest checkpoint that the run could go on from
        self._timed = [Path(name).name for name in earlier.get("timed", [])]  # those that only the clock asked for
        self._saved_at = time.monotonic()
        self._saved_counts = self._counts()
        self._saved_in_round: list[Path] | None = None  # None between rounds
        self.stopped_by: dict[str, Any] | None = None  # the callback that ended the run

    @contextmanager
    def whole_round(self) -> Iterator[None]:
        """Surround a round. If a run cannot go on from inside one, what is saved in it is saved again at its end."""
        saved: list[Path] = []
        self._saved_in_round = saved
        yield
        self._saved_in_round = None
        if self.resumes_between_rounds:
            for path in saved:
                if path.exists():
                    self._try_to_save(path)

    def save(self, path: Path) -> None:
        if self._is_in_run_folder(path):
            self._timed = [name for name in self._timed if name != path.name]
            if self._saved_in_round is not None:
                self._saved_in_round.append(path)
        self._write(path, state.capture(self._callbacks))

    def save_policy(self, path: Path, roles: Collection[str | None] | None = None) -> None:
        save_checkpoint(path, self._run_state.policy_only(roles))

    def save_if_due(self) -> None:
        interval = self._config.checkpoint_seconds
        if not interval or time.monotonic() - self._saved_at < interval or self._counts() == self._saved_counts:
            return
        path = self._folder.checkpoint_at(self._run_state.steps)
        before = self._timed
        if not path.exists():
            self._timed = [*before, path.name][-_TIMED_KEPT:]
        if not self._try_to_save(path):
            self._timed = before
            self._saved_at = time.monotonic()
        for name in set(before) - set(self._timed):
            self.discard(self._folder.checkpoints / name)

    def discard(self, path: Path) -> bool:
        """Delete a checkpoint. If it is the newest that the run could go on from, keep it and return False."""
        if self._is_in_run_folder(path) and steps_of(path) == self._resumable_steps:
            return False
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            log.warning("%s was not deleted: %s.", path.name, error.strerror)
        return True

    def save_last(self) -> None:
        path = self._folder.checkpoint_at(self._run_state.steps)
        if path.exists() and (self._counts() == self._resumed_at or not self._can_resume()):
            return  # the one that is there is as good or better
        self._timed = [name for name in self._timed if name != path.name]
        try:
            callbacks = state.capture(self._callbacks)
        except Exception as error:  # which must not cost the run its weights
            log.warning("The callbacks' state is left out of the last checkpoint: %s", error)
            callbacks = {}
        try:
            self._write(path, callbacks)
        except OSError as error:
            kept = next(iter(self._folder.trained_checkpoints()), None)
            raise TrainingError(
                f"{path} was not written: {error.strerror}. {f'{kept.name} is kept. ' if kept else ''}"
                "Make room on its disk, and give the same command again."
            ) from None

    def _is_in_run_folder(self, path: Path) -> bool:
        return path.parent.resolve() == self._folder.checkpoints.resolve()

    def _counts(self) -> tuple[int, int]:
        return self._run_state.steps, self._run_state.updates

    def _try_to_save(self, path: Path) -> bool:
        try:
            self._write(path, state.capture(self._callbacks))
        except OSError as error:
            log.warning("%s was not written: %s. Earlier checkpoints are kept.", path.name, error.strerror)
            return False
        return True

    def _can_resume(self) -> bool:
        """Return whether a run could go on from a checkpoint that is written now."""
        if not self.resumes_between_rounds:
            return True
        return self._saved_in_round is None and not self._collective.is_broken

    def _write(self, path: Path, callbacks: dict[str, Any]) -> None:
        fields = {"callbacks": callbacks, "stopped_by": self.stopped_by, "timed": self._timed}
        will_be_resumed = self._can_resume() and self._folder.would_resume_from(path)
        checkpoint = self._run_state.whole(fields, self._can_resume(), will_be_resumed)
        save_checkpoint(path, checkpoint)
        is_resumable = not self.resumes_between_rounds or "exact" in checkpoint.progress
        if is_resumable and steps_of(path) is not None and self._is_in_run_folder(path):
            self._resumable_steps = steps_of(path)
        if will_be_resumed:
            self._saved_at = time.monotonic()
            self._saved_counts = self._counts()
