"""The run folder: where its files are, and claiming it for one run."""

import dataclasses
import json
import logging
import os
import platform
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from pipeline.config.preset_versions import current_preset_version
from pipeline.config.schema import Config
from pipeline.errors import ConfigError
from pipeline.files import (
    SET_ASIDE,
    UnreadableFile,
    is_out_of_room,
    read_if_present,
    require_readable_format,
    set_aside,
    try_to_lock,
    write_atomically,
)

log = logging.getLogger(__name__)

FOLDER_FORMAT = 1  # the format of every file but the checkpoints, which have their own
UNSCORED_PREFIX = ".scoring_"  # the prefix of folders with weights that wait for their evaluation
_LIBRARIES = {"rl-pipeline", "torch", "numpy", "gymnasium", "hydra-core", "pettingzoo", "envpool"}
_SIMULATORS = {"ale-py", "box2d", "flatland-rl", "minatar", "minigrid", "mpe2", "mujoco", "popgym", "vizdoom"}
_LATEST_STAND_IN = 1.05  # times the steps that were asked for
_CHECKPOINT_NAME = re.compile(r".*_(\d+)_steps\.safetensors")


def checkpoint_name(steps: int, prefix: str = "rl_model") -> str:
    return f"{prefix}_{steps}_steps.safetensors"


def steps_of(checkpoint: Path) -> int | None:
    """Return the steps in a checkpoint's name, or None if it is not numbered."""
    match = _CHECKPOINT_NAME.fullmatch(checkpoint.name)
    return int(match[1]) if match else None


class RunFolder:
    """The folder of one run, with the paths of its files."""

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        self.lock = self.path / ".lock"
        self.summary = self.path / "summary.json"
        self.config = self.path / "config.yaml"
        self.changes = self.path / "changes.json"
        self.versions = self.path / "versions.json"
        self.metrics = self.path / "metrics.jsonl"
        self.episodes = self.path / "episodes.csv"
        self.log = self.path / "train.log"
        self.environment = self.path / "environment.pkl"
        self.trajectories = self.path / "trajectories"
        self.replay = self.path / "replay"
        self.crashes = self.path / "crashes"
        self.checkpoints = self.path / "checkpoints"
        self.best_checkpoint = self.checkpoints / "best_model.safetensors"
        self.best_info = self.checkpoints / "best_model_info.txt"
        self.evaluations = self.path / "evaluations.npz"
        self.newest_evaluations = self.path / "evaluations.newest.jsonl"  # those that the archive does not have yet

    def checkpoint_at(self, steps: int) -> Path:
        return self.checkpoints / checkpoint_name(steps)

    def checkpoints_by_steps(self) -> dict[int, Path]:
        """Return the numbered checkpoints, by the steps at which they were saved."""
        return dict(self._numbered_checkpoints())

    def would_resume_from(self, path: Path) -> bool:
        """Return whether `checkpoints_by_steps` includes `path`, without listing what may be thousands of files."""
        steps = steps_of(path)
        if steps is None or path.absolute().parent != self.checkpoints:
            return False
        final = self.checkpoint_at(steps)
        return path.name == final.name or not final.exists()

    def trained_checkpoints(self) -> list[Path]:
        """Return the checkpoints that were saved after step 0, the newest first."""
        return [path for steps, path in reversed(self._numbered_checkpoints()) if steps > 0]

    def preset_version(self) -> int:
        """Return the preset version that the run began with. A new run, or a lost record, gives the current one."""
        versions = self._stored_versions() if self.trained_checkpoints() else {}
        presets = versions.get("presets", 1) if versions else None  # the first release recorded none
        return presets if isinstance(presets, int) else current_preset_version()

    def is_unused(self) -> bool:
        """Return whether the folder holds nothing that an earlier start has stored."""
        stored = (self.summary, self.config, self.versions, self.metrics, self.episodes, self.evaluations)
        return not any(map(os.path.lexists, (*stored, self.environment, self.checkpoints)))

    def require_known_format(self) -> None:
        """Refuse a folder that a later release wrote in a format of its own."""
        self._stored_versions()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Create the folder and hold its lock. Refuse a folder that is in use, or that holds another tool's files."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            # A copy of a run may have lost its hidden files.
            if not self.lock.exists() and not self.trained_checkpoints():
                self._refuse_existing_outputs()
            lock = self.lock.open("a")
        except OSError as error:
            raise ConfigError(f"Cannot write to {self.path}: {error.strerror}. Choose another hydra.run.dir.") from None
        with lock:
            if not try_to_lock(lock, self.path):
                raise ConfigError(f"Another run is using {self.path}. Choose another hydra.run.dir.")
            yield

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Turn a failure to write in the folder into an error that needs no traceback."""
        try:
            yield
        except OSError as error:
            cure = "Make room on its disk" if is_out_of_room(error) else f"Check {error.filename or 'its permissions'}"
            raise ConfigError(f"Cannot write to {self.path}: {error.strerror}. {cure}.") from None

    def begin(self, config: Config, resuming: bool) -> None:
        """Write the configuration, and clear away what earlier starts left. The folder must be locked."""
        version = self.preset_version()
        current = current_preset_version()
        if version < current:
            log.info("This run keeps the presets that it began with (version %d). New runs get %d.", version, current)
        with self.writing():
            for partial in (*self.path.glob(".*.partial"), *self.checkpoints.glob(".*.partial")):
                partial.unlink(missing_ok=True)
            for unscored in self.path.glob(f"{UNSCORED_PREFIX}*"):
                shutil.rmtree(unscored, ignore_errors=True)
            if not resuming:
                self._set_aside_earlier_start()
            write_atomically(self.config, OmegaConf.to_yaml(dataclasses.asdict(config)).encode())
            write_atomically(self.versions, json.dumps(_versions(version), indent=2).encode())
            set_aside(self.summary)

    def _set_aside_earlier_start(self) -> None:
        """Set aside the files of a start that left no checkpoint to go on from."""
        if self.metrics.exists() or self.episodes.exists():
            message = "The earlier start in %s left no checkpoint to go on from. Its files are moved to %s/."
            log.warning(message, self.path, SET_ASIDE)
        records = [self.config, self.versions, self.environment, self.metrics, self.episodes]
        evaluations = [self.evaluations, self.newest_evaluations, self.best_checkpoint, self.best_info]
        for path in (*records, *evaluations, *self.checkpoints.glob("*_0_steps.safetensors")):
            set_aside(path)

    def _stored_versions(self) -> dict[str, Any]:
        """Return the content of versions.json, or nothing if that is lost or damaged. Refuse a newer format."""
        content = read_if_present(self.versions)
        try:
            versions = json.loads(content or b"")
        except ValueError:
            return {}
        if not isinstance(versions, dict) or not isinstance(versions.get("format"), int):
            return {}
        require_readable_format(self.path, versions["format"], FOLDER_FORMAT)
        return versions

    def _numbered_checkpoints(self) -> list[tuple[int, Path]]:
        """Return the steps and the path of each numbered checkpoint, the oldest first."""
        try:
            paths = list(self.checkpoints.iterdir())
        except OSError as error:
            if isinstance(error, FileNotFoundError | NotADirectoryError) or not os.access(self.path, os.X_OK):
                return []
            raise UnreadableFile.because(self.checkpoints, error) from None
        candidates = ((steps_of(path), path) for path in paths)
        numbered = [(steps, path) for steps, path in candidates if steps is not None]
        # The run's own checkpoint wins a tie: a callback's may be from an earlier epoch of that round.
        return sorted(numbered, key=lambda entry: (entry[0], entry[1].name.startswith("rl_model_")))

    def _refuse_existing_outputs(self) -> None:
        for path in (self.summary, self.config, self.metrics, self.episodes, self.environment):
            if path.exists():
                raise ConfigError(f"{path} exists, and a run would overwrite it. Choose another hydra.run.dir.")


def _versions(preset_version: int) -> dict[str, object]:
    """Return the content of versions.json."""
    installed = {}
    for name in sorted(_LIBRARIES | _SIMULATORS):
        with suppress(metadata.PackageNotFoundError):
            installed[name] = metadata.version(name)  # the first on the path, which is the one that is imported
    return {"format": FOLDER_FORMAT, "presets": preset_version, "python": platform.python_version(), **installed}


def find_checkpoint(run: str | Path, which: str | int = "last") -> Path:
    """Return a checkpoint's path. `run` is a run folder or a checkpoint; `which` is last, best or a number of steps."""
    folder = RunFolder(Path(run))
    if folder.path.is_file():
        if which != "last":
            raise ConfigError(f"{run} is one checkpoint, so there is no {which} to pick. Give its run folder.")
        return folder.path
    if not folder.path.is_dir():
        with_suffix = Path(f"{folder.path}.safetensors")
        hint = f" Did you mean {with_suffix}?" if with_suffix.is_file() else ""
        raise ConfigError(f"{run} does not exist. Give a run folder or a checkpoint file.{hint}")
    saved = folder.checkpoints_by_steps()
    if which == "best" and folder.best_checkpoint.exists():
        return folder.best_checkpoint
    if not saved:
        job = min(folder.path.glob(f"*/{folder.checkpoints.name}"), default=None)
        which_run = f"such as {job.parent}" if job else "which holds checkpoints/."
        raise ConfigError(f"{run} has no checkpoints. Give the folder of one run, {which_run}")
    if which == "last":
        return saved[max(saved)]
    if str(which).isdecimal():  # a checkpoint is written at the first update past the step at which it is due
        just_after = [steps for steps in saved if int(which) <= steps <= int(which) * _LATEST_STAND_IN]
        if just_after:
            return saved[min(just_after)]
    hint = " (the eval callback writes that, unless it has a best_model_save_path)" if which == "best" else ""
    choices = ", ".join(str(steps) for steps in sorted(saved))
    raise ConfigError(f"{run} has no checkpoint {which}{hint}. Use last, or one of: {choices}.")
