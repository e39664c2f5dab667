"""The run folder: where its files are, and claiming it for one run."""

import dataclasses
import json
import logging
import platform
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

from omegaconf import OmegaConf

from pipeline.config.editions import EDITION
from pipeline.config.schema import Config
from pipeline.errors import ConfigError
from pipeline.files import try_to_lock, write_atomically

log = logging.getLogger(__name__)

FOLDER_FORMAT = 1  # covers every file but the checkpoints, which have their own
UNSCORED_PREFIX = ".scoring_"  # of folders with weights that wait for their evaluation
_PACKAGES = {"rl-pipeline", "torch", "numpy", "gymnasium", "hydra-core", "ale-py", "box2d", "mujoco"}
_CHECKPOINT_NAME = re.compile(r".*_(\d+)_steps\.safetensors")


def checkpoint_name(steps: int, prefix: str = "rl_model") -> str:
    return f"{prefix}_{steps}_steps.safetensors"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        self.summary = self.path / "summary.json"
        self.config = self.path / "config.yaml"
        self.versions = self.path / "versions.json"
        self.metrics = self.path / "metrics.jsonl"
        self.episodes = self.path / "episodes.csv"
        self.log = self.path / "train.log"
        self.environment = self.path / "environment.pkl"
        self.trajectories = self.path / "trajectories"
        self.crashes = self.path / "crashes"
        self.checkpoints = self.path / "checkpoints"
        self.best_checkpoint = self.checkpoints / "best_model.safetensors"

    def checkpoint_at(self, steps: int) -> Path:
        return self.checkpoints / checkpoint_name(steps)

    def checkpoints_by_steps(self) -> dict[int, Path]:
        # The final one wins a tie: a callback's, under another prefix, may be from an earlier epoch of that round.
        paths = sorted(self.checkpoints.glob("*"), key=lambda path: path.name.startswith("rl_model_"))
        matches = ((_CHECKPOINT_NAME.fullmatch(path.name), path) for path in paths)
        return {int(match[1]): path for match, path in matches if match}

    def would_resume_from(self, path: Path) -> bool:
        """Whether `checkpoints_by_steps` offers it, without listing a folder that may hold thousands."""
        match = _CHECKPOINT_NAME.fullmatch(path.name)
        if not match or path.absolute().parent != self.checkpoints:
            return False
        final = self.checkpoint_at(int(match[1]))
        return path.name == final.name or not final.exists()

    def trained_checkpoints(self) -> list[Path]:
        """Newest first."""
        return [path for steps, path in sorted(self.checkpoints_by_steps().items(), reverse=True) if steps]

    def presets_edition(self) -> int:
        """That with which the run here began; today's for a new run, or if its record is lost."""
        try:
            return json.loads(self.versions.read_bytes()).get("presets", 1) if self.trained_checkpoints() else EDITION
        except (OSError, ValueError):
            return EDITION

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            # A copy of a run may have lost its hidden files.
            is_ours = (self.path / ".lock").exists() or self.trained_checkpoints()
            if not is_ours and (taken := [path for path in self._outputs() if path.exists()]):
                raise ConfigError(f"{taken[0]} exists, and a run would overwrite it. Choose another hydra.run.dir.")
            lock = (self.path / ".lock").open("a")
        except OSError as error:
            raise ConfigError(f"Cannot write to {self.path}: {error.strerror}. Choose another hydra.run.dir.") from None
        with lock:
            if not try_to_lock(lock, self.path):
                raise ConfigError(f"Another run is using {self.path}. Choose another hydra.run.dir.")
            yield

    def begin(self, config: Config, resuming: bool) -> None:
        """Once it is locked: clear away what earlier starts left unfinished, and write the configuration."""
        stale = [self.summary, *self.path.glob(".*.partial"), *self.checkpoints.glob(".*.partial")]
        if not resuming:
            stale += [self.environment, self.metrics, self.episodes, *self.checkpoints.glob("*_0_steps.safetensors")]
        if (edition := self.presets_edition()) < EDITION:
            log.info("This run keeps the presets that it began with (edition %d). New runs get %d.", edition, EDITION)
        try:
            write_atomically(self.config, OmegaConf.to_yaml(dataclasses.asdict(config)).encode())
            write_atomically(self.versions, json.dumps(_versions(edition), indent=2).encode())
        except OSError as error:
            raise ConfigError(f"Cannot write to {self.path}: {error.strerror}. Make room on its disk.") from None
        for path in stale:
            path.unlink(missing_ok=True)
        for unscored in self.path.glob(f"{UNSCORED_PREFIX}*"):
            shutil.rmtree(unscored, ignore_errors=True)

    def _outputs(self) -> tuple[Path, ...]:
        return self.summary, self.config, self.metrics, self.episodes, self.environment


def _versions(edition: int) -> dict[str, object]:
    installed = {name: found.version for name in sorted(_PACKAGES) for found in metadata.distributions(name=name)}
    return {"format": FOLDER_FORMAT, "presets": edition, "python": platform.python_version(), **installed}


def find_checkpoint(run: str | Path, which: str | int = "last") -> Path:
    """`run` is a run folder or one checkpoint; `which` is last, best or a number of steps."""
    folder = RunFolder(Path(run))
    if folder.path.is_file():
        if which != "last":
            raise ConfigError(f"{run} is one checkpoint, so there is no {which} to pick. Give its run folder.")
        return folder.path
    if not folder.path.is_dir():
        raise ConfigError(f"{run} does not exist. Give a run folder or a checkpoint file.")
    saved = folder.checkpoints_by_steps()
    if which == "best" and folder.best_checkpoint.exists():
        return folder.best_checkpoint
    if not saved:
        job = min(folder.path.glob(f"*/{folder.checkpoints.name}"), default=None)
        which_run = f"such as {job.parent}" if job else "which holds checkpoints/."
        raise ConfigError(f"{run} has no checkpoints. Give the folder of one run, {which_run}")
    if which == "last":
        return saved[max(saved)]
    if str(which).isdecimal() and int(which) in saved:
        return saved[int(which)]
    raise ConfigError(
        f"{run} has no checkpoint {which}{' (the eval callback writes that)' * (which == 'best')}. "
        f"Use last, or one of: {', '.join(map(str, sorted(saved)))}."
    )
