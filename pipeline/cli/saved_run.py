"""Opening the RUN argument of the commands that use a trained agent."""

import dataclasses
import pickle
import re
from pathlib import Path
from typing import NamedTuple

import torch

from pipeline.callbacks.selection import select_episode_callbacks
from pipeline.config.compose import compose, override
from pipeline.config.hydra.grammar import search_path_override
from pipeline.config.hydra.sources import refuse_missing_folder
from pipeline.config.schema import Config, EnvConfig
from pipeline.envs.recipe import Recipe, Source, find_source
from pipeline.errors import ConfigError
from pipeline.policy import Policy, policies_of
from pipeline.runs.checkpoints import Checkpoint, open_checkpoint
from pipeline.runs.folder import RunFolder
from pipeline.training.initial_weights import InitialWeights
from pipeline.trajectories.hooks import Hooks

_GROUPS = ("callbacks", "snapshots")
_SWAP = re.compile(r"policies\.([^.]+)\.init_from")  # gives one role the weights of another checkpoint


class SavedRun(NamedTuple):
    """A run's policies by role, the recipe of its environment, and the hooks that follow its episodes."""

    policies: dict[str | None, Policy]
    recipe: Recipe
    hooks: Hooks
    checkpoint: Checkpoint

    def require_role(self, role: str | None) -> None:
        if role is not None:
            self.checkpoint.role(role)


def open_run(run: str, which: str, overrides: list[str], config_dir: str | None = None) -> SavedRun:
    """Load the checkpoint `which` of a run, and apply the overrides to its saved configuration."""
    keys = [entry.lstrip("+~").partition("=")[0] for entry in overrides]
    for key in keys:
        if not (key == "device" or key.startswith("env.") or key.partition(".")[0] in _GROUPS or _SWAP.fullmatch(key)):
            raise ConfigError(
                f"{key} cannot change after training. Override device, callbacks, snapshots, keys under env, "
                "or policies.ROLE.init_from."
            )
    path, checkpoint = open_checkpoint(run, which)
    config = _with_groups(checkpoint.config, overrides, keys, config_dir)
    # A new id or factory replaces whichever of the two the run had.
    replaced = ["env.id=null", "env.factory=null"] if {"env.id", "env.factory"} & set(keys) else []
    values = [entry for entry, key in zip(overrides, keys, strict=True) if key not in _GROUPS]
    config = override(config, ["device=cpu", *replaced, *values])
    folder = RunFolder(path.parent.parent if path.parent.name == "checkpoints" else path.parent)
    source = None if replaced else _saved_source(config.env, folder.environment)
    torch.set_num_threads(1)  # more threads only slow down a batch of one
    hooks = Hooks(tuple(select_episode_callbacks(config)), folder.trajectories / "eval")
    policies = policies_of(checkpoint, config.device)
    for swap in filter(None, map(_SWAP.fullmatch, keys)):
        role = checkpoint.role(swap[1]).progress["role"]
        other = InitialWeights(config, Path.cwd()).of_role(role)
        if other:
            policies[role] = Policy(other, config.device)
            policies[role].role = role
    return SavedRun(policies, Recipe.from_config(config.env, source), hooks, checkpoint)


def _with_groups(config: Config, overrides: list[str], keys: list[str], config_dir: str | None) -> Config:
    """Return the configuration with the overrides' choices of callbacks and snapshots. `+callbacks=` adds to it."""
    choices = [entry for entry, key in zip(overrides, keys, strict=True) if key in _GROUPS]
    if not choices:
        return config
    if config_dir:
        refuse_missing_folder(config_dir)
    chosen, _ = compose([search_path_override(config_dir), *choices] if config_dir else choices)
    if any(entry.startswith("+callbacks") for entry in choices) and isinstance(config.callbacks, dict):
        chosen.callbacks = config.callbacks | chosen.callbacks
    return dataclasses.replace(config, **{group: getattr(chosen, group) for group in _GROUPS if group in keys})


def _saved_source(config: EnvConfig, pickled: Path) -> Source:
    """Return the environment's source. Unpickle it only if it was defined in the script that trained on it."""
    try:
        return find_source(config)
    except ConfigError:
        if not pickled.exists():
            raise
    return pickle.loads(pickled.read_bytes())
