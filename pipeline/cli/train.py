"""The `pipeline train` command."""

import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from omegaconf import DictConfig, OmegaConf

from pipeline.config.changes import volatile_keys
from pipeline.config.hydra.application import can_run_directly, help_text, run_directly, run_through_hydra
from pipeline.config.hydra.command_line import split_command
from pipeline.config.hydra.job import CurrentJob
from pipeline.config.hydra.launchers import pass_signal_to_launcher
from pipeline.config.hydra.plugins import add_population_sweeper
from pipeline.config.hydra.settings import compose_single_run
from pipeline.errors import PipelineError
from pipeline.imports import add_to_path, gc_frozen


def main(arguments: list[str]) -> None:
    command = split_command(arguments)
    if command.asks_only_for_help:
        with gc_frozen():
            print(help_text(command.overrides))
        return
    if not command.needs_hydra_main:
        with gc_frozen():
            settings = compose_single_run(command.overrides)
            import_module("pipeline.training.run")  # torch imports faster without the garbage collector
        if can_run_directly(settings):
            run_directly(settings, train_job)
            return
    add_population_sweeper(_build_population_sweeper)
    run_through_hydra(command, train_job)


def _build_population_sweeper(**settings: Any) -> Any:
    from pipeline.config.hydra.pbt_sweeper import PopulationSweeper
    from pipeline.population.study import train_population

    return PopulationSweeper(train_population, **settings)


def train_job(settings: DictConfig, callbacks: Sequence[Any] = ()) -> float | None:
    """Run one job, and return its mean return, which a sweeper may optimise. `callbacks` are a sweeper's.

    Queued submitit jobs hold this function's module and name, so it must not move.
    """
    # These are imported late, so that --help and mistakes are answered quickly.
    from pipeline.runs.folder import RunFolder
    from pipeline.training.run import Run

    job = CurrentJob()
    launched_in = job.launched_in
    run_dir = job.run_dir
    add_to_path(launched_in)
    try:
        config = job.config(settings, RunFolder(run_dir).preset_version())
        run = Run(config, launched_in, None, callbacks, volatile_keys(OmegaConf.to_container(settings)))
        result, received = run.execute(run_dir)
    except PipelineError as error:
        job.fail(error)
    if received == signal.SIGINT and result.status == "interrupted":
        job.print_how_to_resume()
    if received:
        pass_signal_to_launcher(received)
        sys.exit(128 + received)
    return result.mean_return
