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

from pipeline.config.budgets import budgets_in, earlier_budgets
from pipeline.config.fingerprint import fingerprint
from pipeline.config.grammar import key_of

_LONGEST_FOLDER_NAME = 120
_calls: Counter[Path] = Counter()  # of `pipeline.train` in this process, by the folder that each would take


def register_resolvers() -> None:
    OmegaConf.register_new_resolver("pipeline.job_folder", _job_folder, replace=True)
    OmegaConf.register_new_resolver("pipeline.slurm_job_or", _slurm_job_or, replace=True)
    OmegaConf.register_new_resolver("pipeline.unique", lambda: secrets.token_hex(3), use_cache=True, replace=True)


def folder_of_call(composed: Path, env: object, overrides: Sequence[str]) -> Path:
    """The folder for one call of `pipeline.train`, where the overrides alone do not tell two runs apart.

    Under Slurm, the script's command line and the environment count too, and equal calls are numbered in order.
    """
    if slurm_job() is None or "hydra.run.dir" in map(key_of, overrides):
        return composed
    folder = composed.with_name(f"{composed.name}_{_digest(repr([sys.argv, fingerprint(env)]))}")
    _calls[folder] += 1
    return folder if _calls[folder] == 1 else folder.with_name(f"{folder.name}_{_calls[folder]}")


def slurm_job() -> str | None:
    """As `squeue` shows it: one task's own id is also that of the whole array. A requeue keeps it."""
    if array := os.environ.get("SLURM_ARRAY_JOB_ID"):
        return f"{array}_{os.environ.get('SLURM_ARRAY_TASK_ID', 0)}"
    return os.environ.get("SLURM_JOB_ID") or None


def _slurm_job_or(elsewhere: str, *, _root_: DictConfig) -> str:
    # Hydra hands a sweep's cache to its jobs, so one with a Slurm id of its own still finds the sweep's folder.
    cache = OmegaConf.get_cache(_root_)["pipeline.slurm_job_or"]
    if elsewhere not in cache:
        job = slurm_job()
        # Hashed, and not spelled out: the name must be usable in `hydra.run.dir=` without quotes.
        cache[elsewhere] = elsewhere if job is None else f"slurm_{job}_{_digest(_command(_root_))}"
    return cache[elsewhere]


def _command(settings: DictConfig) -> str:
    """What tells apart the runs of one Slurm job."""
    hydra = settings.hydra
    overrides = str(OmegaConf.to_container(hydra.overrides))
    variables = [os.environ.get(name) for name in re.findall(r"oc\.env:\s*(\w+)", overrides)]
    sources = [source.path for source in hydra.runtime.config_sources if source.provider == "command-line"]
    alone = OmegaConf.select(settings, "topology.distributed") is False
    task = os.environ.get("SLURM_PROCID") if alone else None
    return repr([overrides, variables, hydra.job.config_name, sources, task])


def _job_folder(*, _root_: DictConfig) -> str:
    """A sweep job's overrides as one file name."""
    hydra = _root_.hydra
    name = _file_name(hydra.job.override_dirname)
    # Optuna may propose one trial twice. In turn, the second takes the first's score; side by side, they would clash.
    in_parallel = hydra.sweeper.get("n_jobs", 1) > 1 and not hydra.launcher._target_.endswith(".BasicLauncher")
    return f"{hydra.job.num}_{name}" if in_parallel else _with_any_budget(name, hydra)


def _with_any_budget(name: str, hydra: DictConfig) -> str:
    """`name`, unless the same job already has a folder under a budget that the sweep was given before."""
    sweep_dir = Path(hydra.runtime.cwd, hydra.sweep.dir)
    overrides = [str(override) for override in OmegaConf.to_container(hydra.overrides.task) or ()]
    budgets = budgets_in(overrides)
    others = [override for override in overrides if override not in budgets]
    earlier = [_file_name(",".join(sorted(others + old))) for old in earlier_budgets(sweep_dir, budgets)]
    return next((each for each in (name, *earlier) if (sweep_dir / each).is_dir()), name)


def _file_name(overrides: str) -> str:
    """A hash keeps names apart where they had to be changed."""
    name = re.sub(r"[^\w=,.+\[\]-]", "_", overrides, flags=re.ASCII)[:_LONGEST_FOLDER_NAME]
    return f"{name}-{_digest(overrides)}" if name != overrides else name or "default"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]
