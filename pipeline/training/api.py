"""`pipeline.train`, the way to start a run from Python."""

import signal
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from pipeline.config.changes import volatile_keys
from pipeline.config.hydra.naming import folder_of_call
from pipeline.config.hydra.settings import compose_settings, job_config, run_dir_of
from pipeline.envs.recipe import find_source
from pipeline.errors import ConfigError
from pipeline.imports import add_to_path
from pipeline.runs.folder import RunFolder
from pipeline.runs.summary import Result
from pipeline.training.run import Run


def train(
    env: str | Callable[..., Any] | None = None,
    overrides: Sequence[str] = (),
    callbacks: Any = (),
    run_dir: str | Path | None = None,
) -> Result:
    """Train an agent, as `pipeline train` does.

    Args:
        env: A Gymnasium id, or a function that returns an environment. Either implies `env=gym`.
        overrides: As on the command line: `["model=lstm", "total_steps=1e6"]`.
        callbacks: Run before those of the configuration.
        run_dir: By default, a new folder under `runs/`. One that holds an unfinished run is resumed.

    A failure is raised after the checkpoint and the summary are written. So is a signal: Ctrl-C saves,
    and then raises KeyboardInterrupt.
    """
    if isinstance(overrides, str):
        raise ConfigError(f"overrides is one string. Give a list, such as {overrides.split()}.")
    if not (env is None or isinstance(env, str) or callable(env)):
        raise ConfigError(
            f"train() got a {type(env).__name__} as its environment. Each actor builds its own, so give an id "
            "or a function: train(lambda: MyEnv(), ...). Overrides are the second argument."
        )
    add_to_path(Path.cwd())
    has_preset = any(override.startswith("env=") for override in overrides)
    settings = compose_settings(overrides if env is None or has_preset else ["env=gym", *overrides])
    run_dir = run_dir or folder_of_call(run_dir_of(settings), env, overrides)
    config = job_config(settings, settings.hydra, RunFolder(Path(run_dir)).preset_version())
    if env is not None:
        config.env.id = env if isinstance(env, str) else None
        config.env.factory = None
    source = find_source(config.env) if isinstance(env, str) else env
    volatile = volatile_keys({override.lstrip("+~").partition("=")[0]: override for override in overrides})
    run = Run(config, Path.cwd(), source, callbacks or (), volatile)
    result, received = run.execute(Path(run_dir), keep_source=not config.env.factory)
    if received:
        signal.raise_signal(received)  # the caller's own handling, which ours only put off
    return result
