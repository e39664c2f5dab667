"""The job that trains one member for one generation. It may run in another process, or on another node."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.callbacks import BaseCallback
from pipeline.errors import TrainingError
from pipeline.population.folders import member_locked
from pipeline.population.record import Outcome, Record
from pipeline.ranks.launch import find_launch
from pipeline.runs.checkpoint_file import peek_at_fields
from pipeline.runs.folder import RunFolder
from pipeline.runs.summary import Result


class EndOfGeneration(BaseCallback):
    """Pauses a member. Its `total_steps` stays that of the whole study, so every schedule spans all generations."""

    def __init__(self, steps: int) -> None:
        super().__init__()
        self.steps = steps

    def _on_step(self) -> bool:
        return self.num_time_steps < self.steps


@dataclass(frozen=True)
class MemberJob:
    """What surrounds each job of one generation. Queued submitit jobs hold this class by name."""

    generation: int
    until: int
    total_steps: int
    earlier_episodes: dict[str, int]  # those that each member's run had at the generation's start

    def __call__(self, run_dir: Path, train: Callable[[Sequence[Any]], object]) -> Outcome | None:
        launch = find_launch()
        if launch and launch.rank > 0:  # the first rank holds the lock and reports for all
            self._train_if_due(run_dir, train)
            return None
        with member_locked(run_dir):
            return self._outcome(RunFolder(run_dir)) if self._train_if_due(run_dir, train) else None

    def _train_if_due(self, run_dir: Path, train: Callable[[Sequence[Any]], object]) -> bool:
        """Train, unless this is a killed command's job that waited in a queue until its generation was over."""
        record = Record.read(run_dir.parent)
        if record and any(generation.outcomes for generation in record.generations[self.generation :]):
            return False
        train([EndOfGeneration(self.until)] if self.until < self.total_steps else [])
        return True

    def _outcome(self, folder: RunFolder) -> Outcome:
        result = Result.read(folder)
        if result is None:
            raise TrainingError(f"{folder.summary} was not written. Make room on its disk.")
        episodes, returns = _scored_episodes(folder)
        # The episodes of earlier generations may be another member's, and would hide a collapse.
        new_episodes = episodes - self.earlier_episodes[folder.path.name]
        score = statistics.fmean(returns[-new_episodes:]) if new_episodes > 0 else None
        if not math.isfinite(score or 0):
            return Outcome(result.steps, episodes, has_failed=True)
        has_ended = result.steps < self.total_steps and not result.reason.startswith(EndOfGeneration.__name__)
        return Outcome(result.steps, episodes, score, has_ended=has_ended)


def _scored_episodes(folder: RunFolder) -> tuple[int, list[float]]:
    """Return how many episodes have counted for the run's mean return, and the latest of their returns."""
    progress = peek_at_fields(folder.trained_checkpoints()[0])["progress"]
    returns = progress["recent_returns"]
    # With several roles, these are the episodes of one role.
    tally = next((each for each in progress.get("roles", {}).values() if each["recent_returns"] == returns), progress)
    return tally["episodes"], returns
