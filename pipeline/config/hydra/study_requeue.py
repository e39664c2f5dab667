"""Continuing an Optuna study when Slurm requeues the job that runs it."""

import os
from pathlib import Path
from urllib.parse import quote

from optuna.storages import get_storage
from optuna.study import Study
from optuna.trial import Trial, TrialState

_OWNER_ATTRIBUTE = "pipeline.slurm_command"


def default_storage(sweep_dir: Path, command: str) -> str:
    """Return a database for a study that would otherwise be in memory, and so be lost at a requeue."""
    sweep_dir.mkdir(parents=True, exist_ok=True)
    # Only this process uses the file, and a cluster's file system may have no locks.
    return f"sqlite:///file:{quote(os.fsencode(sweep_dir.absolute() / command))}.db?nolock=1&uri=true"


def claim(trial: Trial, command: str) -> None:
    trial.set_system_attr(_OWNER_ATTRIBUTE, command)


def take_up(study: Study, storage_url: str, command: str, n_trials: int) -> int:
    """Put the command's interrupted trials back in the study's queue, and return how many trials it has left."""
    own = [trial for trial in study.trials if trial.system_attrs.get(_OWNER_ATTRIBUTE) == command]
    storage = get_storage(storage_url)
    study_id = storage.get_study_id_from_name(study.study_name)
    for trial in own:
        if trial.state is TrialState.RUNNING:
            trial_id = storage.get_trial_id_from_study_id_trial_number(study_id, trial.number)
            storage.set_trial_state(trial_id, TrialState.WAITING)
    finished = sum(trial.state.is_finished() for trial in own)
    was_requeued = os.environ.get("SLURM_RESTART_COUNT", "0") != "0"
    if finished >= n_trials and not was_requeued:  # the command was given again in one allocation
        return n_trials
    return max(0, n_trials - finished)
