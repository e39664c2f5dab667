"""The job that Hydra is running in this process."""

import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from hydra.core.hydra_config import HydraConfig
from hydra.errors import CompactHydraException
from hydra.types import RunMode
from omegaconf import DictConfig

from pipeline.config.hydra.launchers import under_submitit
from pipeline.config.hydra.plugins import refuse_sweep_plugins
from pipeline.config.hydra.settings import job_config
from pipeline.config.schema import Config
from pipeline.errors import PipelineError


class CurrentJob:
    """A single run, or one job of a sweep, as Hydra describes it."""

    def __init__(self) -> None:
        self._hydra = HydraConfig.get()
        self._in_sweep = self._hydra.mode is RunMode.MULTIRUN
        self.launched_in = Path(self._hydra.runtime.cwd)
        self.run_dir = Path(self._hydra.runtime.output_dir)

    def config(self, settings: DictConfig, preset_version: int) -> Config:
        """Return the job's checked configuration, with the presets of that version."""
        if not self._in_sweep:
            refuse_sweep_plugins(self._hydra.overrides.hydra)
        return job_config(settings, self._hydra, preset_version)

    def fail(self, error: PipelineError) -> NoReturn:
        """Print the error without a traceback, and end the job. The other jobs of a sweep go on."""
        is_named = any(override.startswith("hydra.run.dir=") for override in self._hydra.overrides.hydra)
        if not is_named and self.run_dir != self.launched_in:
            with suppress(OSError):
                self.run_dir.rmdir()  # Hydra has made it, and a refused job has left it empty
        if not self._in_sweep:
            sys.exit(f"Error: {error}")  # Hydra would add a banner to an exception
        print(f"Error: {error}", file=sys.stderr)
        error.__traceback__ = None  # Hydra keeps the error, and its frames would keep the job's memory
        # An exit would end the sweep. Hydra runs the other jobs, and then raises this.
        cause = f" {error}" if under_submitit() else ""
        raise CompactHydraException(f"The job in {self.run_dir} failed.{cause}") from None

    def print_how_to_resume(self) -> None:
        """Print how to resume the job. The default folder is new each time, so the command may need to name it."""
        if self._in_sweep and self._hydra.runtime.choices["hydra/sweeper"] not in ("basic", "pbt"):
            return  # an Optuna study does not resume an interrupted trial
        key = "hydra.sweep.dir" if self._in_sweep else "hydra.run.dir"
        if any(override.startswith(f"{key}=") for override in self._hydra.overrides.hydra):
            print("To resume, give the same command again.")
        else:
            folder = self._hydra.sweep.dir if self._in_sweep else self.run_dir
            print(f"To resume, give the same command again, with {key}={shlex.quote(str(folder))}")
