"""Starting the jobs of `pipeline train`, directly or through `hydra.main`.

`hydra.main` composes the settings twice and copies them, which delays every start. So a single run that needs only
its settings is composed once and called directly. Both ways prepare the arguments and search the folders alike.
"""

import logging.config
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from string import Template
from typing import Any

import hydra
from hydra.errors import CompactHydraException
from omegaconf import DictConfig, OmegaConf

from pipeline.config.hydra.budgets import record_budgets
from pipeline.config.hydra.command_line import Command
from pipeline.config.hydra.grammar import search_path_of
from pipeline.config.hydra.mistakes import COMPOSING_ERRORS, explain
from pipeline.config.hydra.overrides import prepare_arguments
from pipeline.config.hydra.plugins import prepare_plugins
from pipeline.config.hydra.settings import VERSION_BASE, as_current_job, compose_settings, without_hydra
from pipeline.config.hydra.sources import DEFAULT_CONFIG_NAME, Search, searching
from pipeline.config.presets import GROUPS, conf_dir, options_of
from pipeline.errors import ConfigError

JobFunction = Callable[[DictConfig], float | None]


def help_text(overrides: list[str]) -> str:
    """Return the text of `--help`. Hydra takes a second to fill in the same template."""
    settings = compose_settings(overrides)
    return Template(settings.hydra.help.template).substitute(
        APP_CONFIG_GROUPS="".join(f"{group}: {', '.join(options_of(group))}\n" for group in GROUPS),
        CONFIG=OmegaConf.to_yaml(without_hydra(settings)),
    )


def can_run_directly(settings: DictConfig) -> bool:
    """Return whether the settings ask for nothing that only `hydra.main` does. A user's file in conf/ may."""
    hydra_settings = settings.hydra
    return not (
        hydra_settings.job.chdir
        or hydra_settings.job.env_set
        or hydra_settings.callbacks
        or hydra_settings.verbose
        or hydra_settings.output_subdir
        or hydra_settings.sweeper.params
    )


def run_directly(settings: DictConfig, job_function: JobFunction) -> None:
    """Run one job with the logging and the current settings that `hydra.main` would give it."""
    with as_current_job(settings):
        logging_settings: Any = OmegaConf.to_container(settings.hydra.job_logging, resolve=True)
        logging.config.dictConfig(logging_settings)
        job_function(settings)


def run_through_hydra(command: Command, job_function: JobFunction) -> None:
    """Hand the command to `hydra.main`, which runs one job or a sweep, or answers one of its own flags."""
    arguments = prepare_arguments([*command.overrides, *command.flags])
    prepare_plugins(arguments)
    sys.argv = ["pipeline train", *arguments]
    user_folders = search_path_of(command.overrides)
    if command.config_dir:
        user_folders.insert(0, command.config_dir)
    with _explaining_errors(command.overrides):
        if command.is_sweep and not command.has_help_flag:
            record_budgets(command.overrides)
        with searching(Search(user_folders, command.config_name)):
            hydra.main(str(conf_dir()), DEFAULT_CONFIG_NAME, VERSION_BASE)(job_function)()


@contextmanager
def _explaining_errors(overrides: list[str]) -> Iterator[None]:
    """Turn Hydra's errors into a `ConfigError`, and let a job's own exception keep its traceback."""
    wants_traceback = os.environ.get("HYDRA_FULL_ERROR") == "1"
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises what it would have printed
    try:
        yield
    except (*COMPOSING_ERRORS, OSError) as error:
        if wants_traceback or (_came_from_job(error) and not isinstance(error, CompactHydraException)):
            raise
        if isinstance(error, OSError) and error.filename:
            raise ConfigError(f"Cannot use {error.filename}: {error.strerror}. Choose another folder.") from None
        raise explain(error, overrides) from None
    finally:
        if not wants_traceback:
            del os.environ["HYDRA_FULL_ERROR"]


def _came_from_job(error: Exception) -> bool:
    # Hydra raises a job's error again when it reads that job's `return_value`.
    return any(frame.name == "return_value" for frame in traceback.extract_tb(error.__traceback__))
