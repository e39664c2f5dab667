"""The RUN argument of the commands that use a trained agent."""

import pickle
from pathlib import Path

import torch

from pipeline.config.compose import override
from pipeline.config.schema import EnvConfig
from pipeline.envs.recipe import Recipe, Source, find_source
from pipeline.errors import ConfigError
from pipeline.policy import Policy
from pipeline.runs.checkpoints import load_checkpoint
from pipeline.runs.folder import RunFolder, find_checkpoint


def open_run(run: str, which: str, overrides: list[str]) -> tuple[Policy, Recipe]:
    keys = [entry.lstrip("+~").partition("=")[0] for entry in overrides]
    for key in keys:
        if key != "device" and not key.startswith("env."):
            raise ConfigError(
                f"{key} cannot change after training. Override device, or keys under env., such as env.id."
            )
    path = find_checkpoint(run, which)
    checkpoint = load_checkpoint(path)
    # A new id or factory replaces whichever of the two the run had.
    replaced = ["env.id=null", "env.factory=null"] if {"env.id", "env.factory"} & set(keys) else []
    config = override(checkpoint.config, ["device=cpu", *replaced, *overrides])
    folder = RunFolder(path.parent.parent if path.parent.name == "checkpoints" else path.parent)
    source = None if replaced else _saved_source(config.env, folder.environment)
    torch.set_num_threads(1)  # more only slow a batch of one
    return Policy(checkpoint, config.device), Recipe.from_config(config.env, source)


def _saved_source(config: EnvConfig, pickled: Path) -> Source:
    """The pickle is opened only for an environment that lived in the script or notebook that trained on it."""
    try:
        return find_source(config)
    except ConfigError:
        if not pickled.exists():
            raise
    return pickle.loads(pickled.read_bytes())
