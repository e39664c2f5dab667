"""Pruning an Optuna study's trials, with any launcher.

A job judges its trial against a copy of the study, and hands its scores back when it ends. So no job opens the
study's database, which may be in the sweeper's memory or on a file system without locks.
"""

import json
import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import optuna
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig
from optuna.pruners import BasePruner, MedianPruner, SuccessiveHalvingPruner
from optuna.study import Study
from optuna.trial import FrozenTrial, Trial

from pipeline.config.arguments import whole_number
from pipeline.errors import ConfigError
from pipeline.files import read_if_present, require_readable_format, write_atomically

_PRUNERS = {"median": MedianPruner, "halving": SuccessiveHalvingPruner}
_DEFAULT_REPORTS = 10
_RECORD = "pruning.json"  # in the trial's folder, for a trial that is requeued or proposed again
_FORMAT = 1


def build_pruner(choice: Any) -> BasePruner:
    """Return the pruner that `hydra.sweeper.pruner` names. Hydra has already built one that has a `_target_`."""
    if isinstance(choice, BasePruner):
        return choice
    if not isinstance(choice, str) or choice not in _PRUNERS:
        raise ConfigError(
            f"hydra.sweeper.pruner={choice} is unsupported. Use {', '.join(_PRUNERS)}, null, or a mapping like "
            "{_target_: optuna.pruners.PercentilePruner, percentile: 25}."
        )
    return _PRUNERS[choice]()


def report_interval(choice: Any, settings: DictConfig) -> int:
    """Return the steps between two reports, which must be the same for all trials."""
    if choice is not None:
        return whole_number("hydra.sweeper.prune_interval", choice, least=1)
    if settings.total_steps is None:
        raise ConfigError("With total_steps=null, a pruner needs hydra.sweeper.prune_interval. Give it, in steps.")
    return math.ceil(whole_number("total_steps", settings.total_steps, least=1) / _DEFAULT_REPORTS)


@dataclass
class TrialReport:
    """What a job hands back. The plugin takes it for the trial's score."""

    score: float = math.nan
    scores: dict[int, float] = field(default_factory=dict)  # by step
    is_pruned: bool = False
    notes: dict[str, Any] = field(default_factory=dict)  # the pruner's own, such as the rungs that were reached

    def __float__(self) -> float:
        return self.score

    def add_to(self, trial: Trial) -> None:
        for steps, score in self.scores.items():
            trial.report(score, steps)
        for key, value in self.notes.items():
            trial.set_system_attr(key, value)


@dataclass
class PrunedJob:
    """The job function of a study with a pruner. Queued submitit jobs hold this class by name."""

    job_function: Callable[..., float]
    pruner: BasePruner
    interval: int
    _study: tuple[str, Any] = ("", None)  # its name and its direction
    _trials: Sequence[FrozenTrial] = ()
    _numbers: dict[int, int] = field(default_factory=dict)  # of the trials, by those of their jobs

    def prepare(self, trials: Sequence[Trial], first_job: int) -> None:
        """Take the study as it stands, for the jobs of these trials."""
        study = trials[0].study
        self._study = study.study_name, study.direction
        self._trials = study.get_trials()
        self._numbers = {job: trial.number for job, trial in enumerate(trials, first_job)}

    def __call__(self, settings: DictConfig) -> TrialReport:
        job = HydraConfig.get()
        study = self._copy_of_study()
        number = self._numbers[job.job.num]
        judge = _Judge(Trial(study, number), Path(job.runtime.output_dir, _RECORD))
        arguments = {"interval": self.interval, "should_prune": judge.should_prune}
        callback = {"id": "pipeline.callbacks.pruning.PruneTrial", "args": arguments}
        score = self.job_function(settings, callbacks=[callback])
        return TrialReport(score, judge.scores, judge.is_pruned, study.get_trials(deepcopy=False)[number].system_attrs)

    def _copy_of_study(self) -> Study:
        name, direction = self._study
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(logging.WARNING)  # it would announce a new study
        try:
            sampler = optuna.samplers.RandomSampler()
            study = optuna.create_study(sampler=sampler, pruner=self.pruner, study_name=name, direction=direction)
        finally:
            optuna.logging.set_verbosity(verbosity)
        for trial in self._trials:
            study._storage.create_new_trial(study._study_id, template_trial=trial)
        return study


class _Judge:
    """Asks the pruner about one trial, and keeps the scores in the trial's folder."""

    def __init__(self, trial: Trial, path: Path) -> None:
        self._trial = trial
        self._path = path
        self.scores: dict[int, float] = {}
        self.is_pruned = False
        stored = json.loads(read_if_present(path) or b"null")
        if stored:
            require_readable_format(path, stored["format"], _FORMAT)
            self.scores = dict(stored["scores"])
            self.is_pruned = stored["is_pruned"]
        for steps, score in self.scores.items():
            trial.report(score, steps)

    def should_prune(self, steps: int, score: float) -> bool:
        if steps not in self.scores:  # a resumed run may pass a step again
            self.scores[steps] = score
            self._trial.report(score, steps)
        self.is_pruned = bool(self._trial.should_prune())
        stored = {"format": _FORMAT, "scores": list(self.scores.items()), "is_pruned": self.is_pruned}
        write_atomically(self._path, json.dumps(stored).encode())
        return self.is_pruned
