"""Hydra's Optuna sweeper, made safe for a study that outlives one command."""

import logging
import random
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import optuna
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobReturn, JobStatus
from hydra.errors import CompactHydraException
from hydra.types import HydraContext, TaskFunction
from hydra.utils import instantiate
from hydra_plugins.hydra_optuna_sweeper._impl import OptunaSweeperImpl, create_params_from_overrides
from omegaconf import DictConfig
from optuna.study import Study
from optuna.trial import Trial, TrialState
from sqlalchemy.exc import SQLAlchemyError

from pipeline.config.hydra import study_changes, study_pruning, study_requeue
from pipeline.config.hydra.grammar import key_of
from pipeline.config.hydra.job_folders import JobFolders
from pipeline.config.hydra.naming import slurm_command
from pipeline.config.hydra.plugins import PreparedLoader
from pipeline.config.keys import first_line
from pipeline.errors import ConfigError

log = logging.getLogger(__name__)


class StudySweeper(OptunaSweeperImpl):
    """The sweeper behind `hydra/sweeper=optuna`. It checks a stored study before it adds trials to it."""

    config: DictConfig
    hydra_context: HydraContext
    storage: Any
    study_name: str | None
    sampler: Any
    n_trials: int
    launcher: Any
    _study: Study | None = None
    _batch: Sequence[Trial] = ()  # the trials that were launched last
    _pruned: Collection[int] = ()  # the numbers of those among them that were pruned
    _slurm_command: str | None = None
    _pruned_job: study_pruning.PrunedJob | None = None

    def __init__(self, pruner: Any = None, prune_interval: Any = None, **settings: Any) -> None:
        super().__init__(**settings)
        self._pruner = pruner
        self._prune_interval = prune_interval

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        job_function: Any = partial(score_of, task_function)
        if self._pruner is not None:
            interval = study_pruning.report_interval(self._prune_interval, config)
            job_function = study_pruning.PrunedJob(job_function, study_pruning.build_pruner(self._pruner), interval)
            self._pruned_job = job_function
        elif self._prune_interval is not None:
            raise ConfigError("hydra.sweeper.prune_interval has no pruner to use it. Add hydra.sweeper.pruner=median.")
        loader: Any = PreparedLoader(hydra_context.config_loader)
        super().setup(
            hydra_context=HydraContext(loader, hydra_context.callbacks), task_function=job_function, config=config
        )
        self._slurm_command = slurm_command(config)
        if self._pruned_job:
            # The launcher itself is not changed, because submitit pickles it.
            self.launcher = SimpleNamespace(launch=partial(self._launch_and_report, self.launcher.launch))

    def sweep(self, arguments: list[str]) -> None:
        if self._slurm_command:
            self.study_name = self.study_name or self._slurm_command
            self.storage = self.storage or study_requeue.default_storage(Path(self.sweep_dir), self._slurm_command)
        if self.storage is not None:
            self._prepare_stored_study(arguments)
        self._folders = JobFolders(self.config, self.hydra_context)
        try:
            super().sweep(arguments)
        except ValueError:
            # With a lower rate, a batch that has failed raises a trial's own error.
            if self.max_failure_rate < 1 or not self._ended_without_score():
                raise
            cure = "Mend the errors that the trials gave above, or raise total_steps if no episode ended."
            if self._pruned:
                cure = "The pruner has stopped those that did not fail. Choose a milder hydra.sweeper.pruner."
            raise ConfigError(f"No trial of the study has a score. {cure}") from None

    def _configure_trials(
        self, trials: list[Trial], search_space_distributions: dict[str, Any], fixed_params: dict[str, Any]
    ) -> Sequence[Sequence[str]]:
        self._study = trials[0].study
        # The grid sampler calls this after its last trial. It would raise, and the plugin expects that only of a score.
        self._study.stop = lambda: None  # type: ignore[method-assign]
        self._batch = trials
        self.job_idx = trials[0].number  # a parallel trial's folder is named from this
        if self._slurm_command:
            for trial in trials:
                study_requeue.claim(trial, self._slurm_command)
        if self._pruned_job:
            self._study.pruner = self._pruned_job.pruner  # with Hyperband, the sampler asks it for a trial's bracket
            self._study.tell = self._tell  # type: ignore[method-assign, assignment]
        batch = super()._configure_trials(trials, search_space_distributions, fixed_params)
        if self._pruned_job:
            self._pruned_job.prepare(trials, self.job_idx)
        return self._folders.assign(batch, {key_of(key) for trial in trials for key in trial.params}, self.job_idx)

    def _launch_and_report(self, launch: Callable[..., Sequence[JobReturn]], *jobs: Any, **first: Any) -> Any:
        """Run a batch, and add to each trial the scores that its job has reported on the way."""
        returns = launch(*jobs, **first)
        reports = {
            trial: job.return_value
            for trial, job in zip(self._batch, returns, strict=True)
            if job.status is JobStatus.COMPLETED
        }
        for trial, report in reports.items():
            report.add_to(trial)
        self._pruned = [trial.number for trial, report in reports.items() if report.is_pruned]
        return returns

    def _tell(self, trial: Trial, state: TrialState, values: Sequence[float] | None) -> None:
        """End a trial. The plugin knows only those that complete and those that fail."""
        if trial.number in self._pruned:
            log.info("Trial %d was pruned.", trial.number)
            state, values = TrialState.PRUNED, None
        Study.tell(trial.study, trial, values, state)

    def _ended_without_score(self) -> bool:
        """Return whether the last batch has failed or was pruned, and the study has no score from an earlier one."""
        if self._study is None or _has_score(self._study):
            return False
        trials = self._study.get_trials(deepcopy=False)
        return all(trials[trial.number].state.is_finished() for trial in self._batch)

    def _prepare_stored_study(self, arguments: list[str]) -> None:
        study = self._open_study()
        self.study_name = study.study_name
        self._check(study, arguments)
        self._reseed_sampler(len(study.trials))
        if self._slurm_command:
            self.n_trials = study_requeue.take_up(study, self.storage, self._slurm_command, self.n_trials)

    def _open_study(self) -> Study:
        directions = self._get_directions()
        try:
            return optuna.create_study(
                storage=self.storage, study_name=self.study_name, directions=directions, load_if_exists=True
            )
        except (SQLAlchemyError, ImportError) as error:
            raise ConfigError(
                f"Cannot open hydra.sweeper.storage={self.storage}: {first_line(error)}. Give a database URL, such as "
                "sqlite:///study.db, and check that its folder exists and that its driver is installed."
            ) from None

    def _check(self, study: Study, arguments: list[str]) -> None:
        """Refuse a command that does not fit the study's trials."""
        searched, fixed = create_params_from_overrides([*self._parse_sweeper_params_config(), *arguments])
        study_changes.refuse_changed_ranges(study, searched)
        if _has_score(study):
            changed = study_changes.changed_overrides(study, fixed, searched, self._compose)
            study_changes.refuse_changes(study, changed or study_changes.changed_env(study, self.config))
        study_changes.record_env(study, self.config)

    def _compose(self, overrides: list[str]) -> DictConfig:
        return self.hydra_context.config_loader.load_sweep_config(self.config, overrides)

    def _reseed_sampler(self, earlier_trials: int) -> None:
        """Derive a new seed for a study that is resumed, or the sampler would propose its first trials again."""
        settings = self.config.hydra.sweeper.sampler
        if earlier_trials and settings is not None and settings.get("seed") is not None:
            seed = random.Random(f"{settings.seed} {earlier_trials}").getrandbits(32)
            self.sampler = instantiate(settings, seed=seed)


def score_of(job_function: Callable[..., Any], settings: DictConfig, **options: Any) -> float:
    """Run a trial's job, and fail it if it has no score. Queued submitit jobs hold this function by name."""
    score = job_function(settings, **options)
    if score is None:
        run_dir = HydraConfig.get().runtime.output_dir
        raise CompactHydraException(f"No episode ended in {run_dir}, so the trial has no score. Raise total_steps.")
    return score


def _has_score(study: Study) -> bool:
    return bool(study.get_trials(deepcopy=False, states=(TrialState.COMPLETE,)))
