"""`pipeline train`: a Hydra application."""

import logging.config
import os
import shlex
import signal
import sys
import traceback
from importlib import import_module
from pathlib import Path
from string import Template
from typing import Any

import hydra
from hydra.conf import HydraConf
from hydra.core.hydra_config import HydraConfig
from hydra.errors import CompactHydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from pipeline.cli.launchers import signal_for_launcher, under_submitit
from pipeline.cli.train_flags import Command, split_command
from pipeline.config.budgets import note_budgets
from pipeline.config.changes import volatile_keys
from pipeline.config.compose import compose_settings, conf_dir, job_config, run_dir_of, search_path_of, without_hydra
from pipeline.config.folders import reading
from pipeline.config.grammar import parse_overrides
from pipeline.config.mistakes import COMPOSING_ERRORS, explain
from pipeline.config.overrides import imply_gym, refuse_unknown_callbacks
from pipeline.config.plugins import prepare_plugins, refuse_idle_plugins
from pipeline.errors import ConfigError, PipelineError
from pipeline.imports import add_to_path, gc_frozen

_GROUPS = ("env", "model", "algo", "callbacks", "snapshots")  # those that users choose from


def main(arguments: list[str]) -> None:
    command = split_command(arguments)
    keys = {override.partition("=")[0] for override in command.overrides}
    asks_hydra = any("hydra" in key for key in keys - {"hydra.run.dir"})
    if command.flags in (["--help"], ["-h"]) and not asks_hydra:
        print(_help(command.overrides))
    elif command.flags or asks_hydra or not _run_plainly(command.overrides):
        _run_in_hydra(command)


def _help(overrides: list[str]) -> str:
    """As Hydra fills the template in, which takes it a second, since it copies its store for each group."""
    with gc_frozen():
        settings = compose_settings(overrides)
    options = {group: sorted(file.stem for file in conf_dir().glob(f"{group}/*.yaml")) for group in _GROUPS}
    return Template(settings.hydra.help.template).substitute(
        APP_CONFIG_GROUPS="".join(f"{group}: {', '.join(names)}\n" for group, names in options.items()),
        CONFIG=OmegaConf.to_yaml(without_hydra(settings)),
    )


def _run_plainly(overrides: list[str]) -> bool:
    """One run that asks nothing of Hydra but its settings, which `hydra.main` would compose twice and copy.

    False if a file that the user has added to conf/ may ask for more.
    """
    with gc_frozen():
        settings = compose_settings([*overrides, "hydra.mode=RUN"])  # as `hydra.main` adds; Slurm's folders count it
        import_module("pipeline.training.run")
    job = settings.hydra
    if job.job.chdir or job.job.env_set or job.callbacks or job.verbose or job.output_subdir or job.sweeper.params:
        return False
    job.runtime.output_dir = os.path.abspath(run_dir_of(settings))  # noqa: PTH100
    HydraConfig.instance().set_config(settings)
    handlers: Any = OmegaConf.to_container(job.job_logging, resolve=True)
    logging.config.dictConfig(handlers)
    train_job(settings)
    return True


def _run_in_hydra(command: Command) -> None:
    arguments = [*command.overrides, *command.flags]
    refuse_unknown_callbacks(arguments, conf_dir())
    prepare_plugins(arguments)
    sys.argv = ["pipeline train", *imply_gym(arguments)]
    wants_traceback = os.environ.get("HYDRA_FULL_ERROR") == "1"
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises what it would have printed
    try:
        if command.sweeping and set(command.flags).isdisjoint(["--help", "-h"]):
            _note_budgets(command.overrides)
        with reading([*filter(None, [command.config_dir]), *search_path_of(command.overrides)]):
            hydra.main(config_path=str(conf_dir()), config_name="config", version_base="1.3")(train_job)()
    except (*COMPOSING_ERRORS, OSError) as error:
        # Hydra raises a job's error again when it reads that job's `return_value`.
        from_job = any(frame.name == "return_value" for frame in traceback.extract_tb(error.__traceback__))
        if wants_traceback or (from_job and not isinstance(error, CompactHydraException)):
            raise
        if isinstance(error, OSError) and error.filename:
            raise ConfigError(f"Cannot use {error.filename}: {error.strerror}. Choose another folder.") from None
        raise explain(error, command.overrides) from None
    finally:
        if not wants_traceback:
            del os.environ["HYDRA_FULL_ERROR"]


def _note_budgets(overrides: list[str]) -> None:
    for entry in parse_overrides([override for override in overrides if override.startswith("hydra.sweep.dir=")][-1:]):
        note_budgets(Path(str(entry.value())), overrides)


def train_job(settings: DictConfig) -> float | None:
    """One job, perhaps in a launcher's process. Gives its mean return, for sweepers that optimise."""
    # Imported late, so that --help and mistakes are answered quickly.
    from pipeline.runs.folder import RunFolder
    from pipeline.training.run import Run

    job = HydraConfig.get()
    launched_in, run_dir = Path(job.runtime.cwd), Path(job.runtime.output_dir)
    add_to_path(launched_in)
    try:
        if job.mode is not RunMode.MULTIRUN:
            refuse_idle_plugins(job.overrides.hydra)
        config = job_config(settings, job, RunFolder(run_dir).presets_edition())
        run = Run(config, launched_in, volatile=volatile_keys(OmegaConf.to_container(settings)))
        result, received = run.execute(run_dir)
    except PipelineError as error:
        if job.mode is not RunMode.MULTIRUN:
            sys.exit(f"Error: {error}")  # Hydra would add a banner
        print(f"Error: {error}", file=sys.stderr)
        error.__traceback__ = None  # Hydra keeps the error, and its frames would keep the job's memory
        # An exit would end the sweep. Hydra runs the other jobs, and then raises this.
        cause = f" {error}" if under_submitit() else ""
        raise CompactHydraException(f"The job in {run_dir} failed.{cause}") from None
    if received == signal.SIGINT and result.status == "interrupted":
        _say_how_to_resume(job, run_dir)
    if received:
        if received != signal.SIGINT and callable(signal.getsignal(passed_on := signal_for_launcher(received))):
            signal.raise_signal(passed_on)  # a launcher's handler, which may requeue the job
        sys.exit(128 + received)
    return result.mean_return


def _say_how_to_resume(job: HydraConf, run_dir: Path) -> None:
    """The default folder is a new one each time, so the same command alone would start again from nothing."""
    sweeping = job.mode is RunMode.MULTIRUN
    if sweeping and job.runtime.choices["hydra/sweeper"] != "basic":
        return  # a study does not take up an interrupted trial
    key, folder = ("hydra.sweep.dir", job.sweep.dir) if sweeping else ("hydra.run.dir", run_dir)
    named = any(override.startswith(f"{key}=") for override in job.overrides.hydra)
    print("To resume, give the same command again" + ("." if named else f", with {key}={shlex.quote(str(folder))}"))
