"""Checkpoints that a run can go on from: on request, by the clock, and at the end."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch

from pipeline.actor.action_log import ResumePoint
from pipeline.callbacks import CallbackList, state
from pipeline.determinism.source import LockstepSource
from pipeline.determinism.weight_versions import boundary_to_tensors
from pipeline.errors import TrainingError, WorkerError
from pipeline.runs.checkpoints import Checkpoint, save_checkpoint
from pipeline.runs.folder import RunFolder
from pipeline.training.assembly import Assembly
from pipeline.training.metrics_log import MetricsLog
from pipeline.training.rank_sync import Leader
from pipeline.training.signals import Interrupted

log = logging.getLogger(__name__)

_Tensors = dict[str, torch.Tensor]
_TIMED_KEPT = 2  # so that there is one to fall back on


class Checkpointer:
    def __init__(
        self,
        parts: Assembly,
        leader: Leader,
        logbook: MetricsLog,
        callbacks: CallbackList,
        folder: RunFolder,
        earlier: Mapping[str, Any],
    ) -> None:
        self._parts, self._leader, self._logbook = parts, leader, logbook
        self._callbacks, self._folder, self._earlier = callbacks, folder, earlier
        self._timed = [Path(name).name for name in earlier.get("timed", [])]  # those that only the clock asked for
        self._saved_at, self._saved_updates = time.monotonic(), parts.learner.updates
        self._mid_round: list[Path] | None = None  # during a round, what has been saved in it
        self.stopped_by: dict[str, Any] | None = None  # the callback that ended the run

    @property
    def restarts(self) -> int:
        return self._earlier.get("restarts", 0) + self._leader.restarts

    @contextmanager
    def whole_round(self) -> Iterator[None]:
        """A deterministic run can go on only from between rounds. What a callback saves in one is saved again then."""
        saved: list[Path] = []
        self._mid_round = saved
        yield
        self._mid_round = None
        for path in saved if self._parts.config.deterministic else ():
            if path.exists():
                self._try_to_save(path)

    def save(self, path: Path) -> None:
        if path.absolute().parent == self._folder.checkpoints:
            self._timed = [name for name in self._timed if name != path.name]
            if self._mid_round is not None:
                self._mid_round.append(path)
        self._write(path, state.capture(self._callbacks))

    def save_policy(self, path: Path) -> None:
        """Without what only a resume needs."""
        learner = self._parts.learner
        save_checkpoint(path, self._checkpoint({}, {"steps": learner.steps, "updates": learner.updates}, {}))

    def save_if_due(self) -> None:
        interval, learner = self._parts.config.recovery.checkpoint_seconds, self._parts.learner
        if not interval or time.monotonic() - self._saved_at < interval or learner.updates == self._saved_updates:
            return
        path, before = self._folder.checkpoint_at(learner.steps), self._timed
        if not path.exists():
            self._timed = [*before, path.name][-_TIMED_KEPT:]
        if not self._try_to_save(path):
            self._timed, self._saved_at = before, time.monotonic()
        for name in set(before) - set(self._timed):
            (self._folder.checkpoints / name).unlink(missing_ok=True)

    def save_last(self) -> None:
        learner = self._parts.learner
        path = self._folder.checkpoint_at(learner.steps)
        if path.exists() and (learner.updates == self._earlier.get("updates") or not self._can_resume()):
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

    def _try_to_save(self, path: Path) -> bool:
        try:
            self._write(path, state.capture(self._callbacks))
        except OSError as error:
            log.warning("%s was not written: %s. Earlier checkpoints are kept.", path.name, error.strerror)
            return False
        return True

    def _can_resume(self) -> bool:
        return not self._parts.config.deterministic or (self._mid_round is None and not self._leader.team.is_broken)

    def _write(self, path: Path, callbacks: dict[str, Any]) -> None:
        parts, learner, episodes = self._parts, self._parts.learner, self._logbook.episodes
        exact, tensors = self._exact_part()
        if calls := parts.calls.to_bytes():
            tensors["calls"] = torch.frombuffer(bytearray(calls), dtype=torch.uint8)
        progress = {
            "steps": learner.steps,
            "updates": learner.updates,
            "episodes": episodes.count,
            "seconds": self._logbook.seconds,
            "recent_returns": list(episodes.recent_returns),
            "restarts": self.restarts,
            "callbacks": callbacks,
            "stopped_by": self.stopped_by,
            "timed": self._timed,
            "exact": exact,
        }
        save_checkpoint(path, self._checkpoint(learner.optimizer_state(), progress, tensors))
        if self._can_resume() and self._folder.would_resume_from(path):
            self._saved_at, self._saved_updates = time.monotonic(), learner.updates

    def _checkpoint(self, optimizer: _Tensors, progress: dict[str, Any], resume: _Tensors) -> Checkpoint:
        config, facts, model = self._parts.config, self._parts.facts, self._parts.learner.model
        spaces, progress = (facts.observation_space, facts.action_space), progress | {"selfplay": facts.opponents}
        return Checkpoint(config, *spaces, model.state_dict(), optimizer, progress, facts.mask_source, resume)

    def _exact_part(self) -> tuple[dict[str, int] | None, _Tensors]:
        parts = self._parts
        if parts.shelves and isinstance(parts.feed, LockstepSource) and self._can_resume():
            with suppress(WorkerError, Interrupted):  # a rank is lost, and the weights are still worth saving
                boundary = ResumePoint.join(self._leader.send_on(_boundary))
                counts = {"envs": parts.topology.envs, "learner_threads": parts.topology.learner_threads}
                exact = {"rounds": parts.feed.rounds, "ranks": self._leader.team.size, **counts}
                return exact, parts.shelves.to_tensors() | boundary_to_tensors(boundary)
        return None, {}


def _boundary(parts: Assembly) -> ResumePoint:
    assert isinstance(parts.feed, LockstepSource)
    return parts.feed.boundary()
