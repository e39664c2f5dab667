"""`pipeline train`: a Hydra application."""

import signal
import sys
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import CompactHydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from pipeline.cli.launchers import signal_for_launcher, under_submitit
from pipeline.config.changes import volatile_keys
from pipeline.config.compose import conf_dir
from pipeline.config.overrides import imply_gym, refuse_dropped_callbacks, refuse_unknown_callbacks
from pipeline.config.parse import parse_config
from pipeline.config.plugins import prepare_plugins, refuse_idle_plugins
from pipeline.errors import PipelineError
from pipeline.imports import add_to_path
from pipeline.training.plan import make_plan
from pipeline.training.run import run


def main(arguments: list[str]) -> None:
    refuse_unknown_callbacks(arguments, conf_dir())
    prepare_plugins(arguments)
    sys.argv = ["pipeline train", *imply_gym(arguments)]
    hydra.main(config_path=str(conf_dir()), config_name="config", version_base="1.3")(train_job)()


def train_job(settings: DictConfig) -> float | None:
    """One job, perhaps in a launcher's process. Gives its mean return, for sweepers that optimise."""
    job = HydraConfig.get()
    launched_in = Path(job.runtime.cwd)
    add_to_path(launched_in)
    try:
        if job.mode is not RunMode.MULTIRUN:
            refuse_idle_plugins(job.overrides.hydra)
        config = parse_config(settings)
        refuse_dropped_callbacks(job.overrides.task, config.callbacks)
        plan = make_plan(config, launched_in, volatile=volatile_keys(OmegaConf.to_container(settings)))
        result, received = run(plan, Path(job.runtime.output_dir))
    except PipelineError as error:
        if job.mode is not RunMode.MULTIRUN:
            sys.exit(f"Error: {error}")  # Hydra would add a traceback
        print(f"Error: {error}", file=sys.stderr)
        error.__traceback__ = None  # Hydra keeps the error, and its frames would keep the job's memory
        # An exit would end the sweep. Hydra runs the other jobs, and then prints this without a traceback.
        cause = f" {error}" if under_submitit() else ""
        raise CompactHydraException(f"The job in {job.runtime.output_dir} failed.{cause}") from None
    if received:
        if received != signal.SIGINT and callable(signal.getsignal(passed_on := signal_for_launcher(received))):
            signal.raise_signal(passed_on)  # a launcher's handler, which may requeue the job
        sys.exit(128 + received)
    return result.mean_return
