"""The default names of run and sweep folders, as resolvers for conf/config.yaml."""

import hashlib
import os
import re
import secrets
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from omegaconf import DictConfig, OmegaConf

from pipeline.config.fingerprint import fingerprint
from pipeline.config.hydra.budgets import budgets_in, earlier_budgets
from pipeline.config.hydra.grammar import key_of, unresolved

_LONGEST_FOLDER_NAME = 120
_calls: Counter[Path] = Counter()  # the calls of `pipeline.train` in this process, by the folder that each would take


def register_resolvers() -> None:
    OmegaConf.register_new_resolver("pipeline.job_folder", job_folder, replace=True)
    OmegaConf.register_new_resolver("pipeline.slurm_job_or", slurm_job_or, replace=True)
    OmegaConf.register_new_resolver("pipeline.unique", lambda: secrets.token_hex(3), use_cache=True, replace=True)


def folder_of_call(composed: Path, env: object, overrides: Sequence[str], values: object = None) -> Path:
    """Return the folder for one call of `pipeline.train`, whose overrides alone may not tell two runs apart.

    Under Slurm, the script's command line, the environment and a mapping's `values` count too, and equal calls are
    numbered in order.
    """
    if slurm_job() is None or "hydra.run.dir" in map(key_of, overrides):
        return composed
    call = [sys.argv, fingerprint(env), values] if values else [sys.argv, fingerprint(env)]
    folder = composed.with_name(f"{composed.name}_{digest(repr(call))}")
    _calls[folder] += 1
    return folder if _calls[folder] == 1 else folder.with_name(f"{folder.name}_{_calls[folder]}")


def slurm_job() -> str | None:
    """Return the id of this Slurm job as `squeue` shows it, or None outside Slurm. A requeue keeps the id."""
    array = os.environ.get("SLURM_ARRAY_JOB_ID")
    if array:  # SLURM_JOB_ID will not do: for one of the tasks it is also the id of the whole array
        return f"{array}_{os.environ.get('SLURM_ARRAY_TASK_ID', 0)}"
    return os.environ.get("SLURM_JOB_ID") or None


def slurm_command(settings: DictConfig) -> str | None:
    """Return a name for this command in this Slurm task, which a requeue keeps, or None outside Slurm."""
    job = slurm_job()
    if job is None:
        return None
    task = os.environ.get("SLURM_PROCID", "0")
    return f"slurm_{job}_{digest(_command(settings) + task)}"


def slurm_job_or(elsewhere: str, *, _root_: DictConfig) -> str:
    """Return a folder name that follows the Slurm job and its command, or `elsewhere` outside Slurm."""
    # Hydra hands a sweep's cache to its jobs, so a job with a Slurm id of its own still finds the sweep's folder.
    cache = OmegaConf.get_cache(_root_)["pipeline.slurm_job_or"]
    if elsewhere not in cache:
        job = slurm_job()
        # The command is hashed, because the name must be usable in `hydra.run.dir=` without quotes.
        cache[elsewhere] = elsewhere if job is None else f"slurm_{job}_{digest(_command(_root_))}"
    return cache[elsewhere]


def _command(settings: DictConfig) -> str:
    """Return a text that differs between the runs of one Slurm job. Stored runs' folders are named from it."""
    hydra = settings.hydra
    overrides = str(OmegaConf.to_container(hydra.overrides))
    variables = [os.environ.get(name) for name in re.findall(r"oc\.env:\s*(\w+)", overrides)]
    sources = [source.path for source in hydra.runtime.config_sources if source.provider == "command-line"]
    runs_alone = OmegaConf.select(settings, "topology.distributed") is False
    task = os.environ.get("SLURM_PROCID") if runs_alone else None
    return repr([overrides, variables, hydra.job.config_name, sources, task])


def job_folder(*, _root_: DictConfig) -> str:
    """Return the name of a job's folder in a sweep that release 0.1.0 began. `job_folders` names those of new ones."""
    hydra = _root_.hydra
    name = file_name(hydra.job.override_dirname)
    return f"{hydra.job.num}_{name}" if trials_run_in_parallel(hydra) else _existing_folder_or(name, hydra)


def trials_run_in_parallel(hydra: DictConfig) -> bool:
    # Optuna may propose one trial twice. A later one reuses the first one's score, but parallel ones would clash.
    return hydra.sweeper.get("n_jobs", 1) > 1 and not hydra.launcher._target_.endswith(".BasicLauncher")


def _existing_folder_or(name: str, hydra: DictConfig) -> str:
    """Return the folder that this job already has under an earlier budget of the sweep, or else `name`."""
    sweep_dir = Path(hydra.runtime.cwd, hydra.sweep.dir)
    overrides = unresolved(hydra.overrides.task)
    budgets = budgets_in(overrides)
    others = [override for override in overrides if override not in budgets]
    earlier = [file_name(",".join(sorted(others + old))) for old in earlier_budgets(sweep_dir, budgets)]
    return next((each for each in (name, *earlier) if (sweep_dir / each).is_dir()), name)


def file_name(overrides: str) -> str:
    """Return the overrides as a safe file name. A name that had to be changed ends in a hash, to keep it unique."""
    name = re.sub(r"[^\w=,.+\[\]-]", "_", overrides, flags=re.ASCII)[:_LONGEST_FOLDER_NAME]
    if name != overrides:
        return f"{name}-{digest(overrides)}"
    return name or "default"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:8]
