"""Naming a sweep's folders by what varies, and folders.json, with which a later command finds them again."""

import fcntl
import json
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pipeline.config.hydra.budgets import BUDGET_KEYS
from pipeline.config.hydra.grammar import key_of
from pipeline.config.hydra.naming import digest, file_name, trials_run_in_parallel
from pipeline.errors import ConfigError
from pipeline.files import read_if_present, require_readable_format, write_atomically

_RECORD = "folders.json"
_FORMAT = 1
_DEFAULT_SUBDIR = "${pipeline.job_folder:}"  # as conf/config.yaml has it

Job = dict[str, str]  # a job's overrides, by key


class JobFolders:
    """Gives each job of a sweep its folder, unless the user names them or an earlier release began the sweep."""

    def __init__(self, settings: DictConfig, context: HydraContext) -> None:
        """Call this before anything is written to the sweep's folder, which would then seem to be an old sweep's."""
        self._settings = settings
        self._context = context
        self._path = Path(settings.hydra.sweep.dir, _RECORD)
        sweep = OmegaConf.to_container(settings.hydra.sweep)
        is_default = isinstance(sweep, dict) and sweep["subdir"] == _DEFAULT_SUBDIR
        self._is_in_use = is_default and (not _holds_a_sweep(self._path.parent) or self._path.exists())
        if self._is_in_use:
            with self._recorded():
                pass

    def assign(
        self, batch: Sequence[Sequence[str]], varied: Collection[str], first_number: int = 0
    ) -> list[Sequence[str]]:
        """Return each job's overrides with one more, which names its folder. `varied` are the keys that are swept."""
        if not self._is_in_use:
            return list(batch)
        with self._recorded() as folders:
            names = [self._folder_of(overrides, varied, folders) for overrides in batch]
        if trials_run_in_parallel(self._settings.hydra):
            names = [f"{number}_{name}" for number, name in enumerate(names, first_number)]
        return [[*overrides, f"hydra.sweep.subdir='{name}'"] for overrides, name in zip(batch, names, strict=True)]

    def _folder_of(self, overrides: Sequence[str], varied: Collection[str], folders: dict[str, Job]) -> str:
        excluded = self._settings.hydra.job.config.override_dirname.exclude_keys
        given = {key_of(each): each.partition("=")[2] for each in overrides if key_of(each) not in excluded}
        # A job keeps its folder when a budget is raised, unless the budget is what tells the jobs apart.
        job = {key: value for key, value in given.items() if key in varied or key not in BUDGET_KEYS}
        known = [name for name, other in folders.items() if job.items() <= other.items() <= given.items()]
        if known:
            return max(known, key=lambda name: len(folders[name]))
        shown = [key for key in job if key in varied or any(other.get(key) != job[key] for other in folders.values())]
        listed = ",".join(f"{key}={job[key]}" for key in sorted(shown) if key != "seed")
        seed = file_name(f"seed={job.get('seed') or self._seed_of(overrides)}")
        name = f"{file_name(listed)},{seed}" if listed else seed
        if name in folders or os.path.lexists(self._path.parent / name):
            name = f"{name}-{digest(repr(sorted(job.items())))}"
        folders[name] = job
        return name

    def _seed_of(self, overrides: Sequence[str]) -> object:
        settings = self._context.config_loader.load_sweep_config(self._settings, list(overrides))
        try:
            return settings.seed
        except OmegaConfBaseException:  # it may depend on the job, which has not started
            return "unknown"

    @contextmanager
    def _recorded(self) -> Iterator[dict[str, Job]]:
        """Yield the jobs by their folders, and then store them. Several commands may share the sweep's folder."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.with_name(".folders.lock").open("a") as lock:
            with suppress(OSError):  # some file systems have no locks
                fcntl.flock(lock, fcntl.LOCK_EX)
            folders = _read(self._path)
            yield folders
            write_atomically(self._path, json.dumps({"format": _FORMAT, "folders": folders}, indent=1).encode())


def _holds_a_sweep(folder: Path) -> bool:
    """Return whether a sweep has been begun there. Optuna's sweeper writes no file of its own until it ends."""
    return (folder / "multirun.yaml").exists() or any(path.is_dir() for path in folder.glob("*=*"))


def _read(path: Path) -> dict[str, Job]:
    content = read_if_present(path)
    if content is None:
        return {}
    try:
        record = json.loads(content)
        require_readable_format(path, record["format"], _FORMAT)
        return {name: {**job} for name, job in record["folders"].items()}
    except ConfigError:
        raise
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise ConfigError(
            f"{path} is damaged ({error}), so the jobs cannot find their folders. "
            "Restore it from a backup, or choose another hydra.sweep.dir."
        ) from None
