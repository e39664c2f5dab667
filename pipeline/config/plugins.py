"""Hydra's optional launchers and sweeper: the extra that brings each, and defaults that suit training runs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from omegaconf import OmegaConf

from pipeline.errors import ConfigError
from pipeline.imports import require_extra


class _Plugin(NamedTuple):
    extra: str
    module: str
    defaults: dict[str, Any]


_SUBMITIT = "hydra_plugins.hydra_submitit_launcher"
_PLUGINS = {
    # Two CPUs are the least with which acting and learning overlap. The plugin itself never requeues at a time limit.
    "hydra/launcher=submitit_slurm": _Plugin("slurm", _SUBMITIT, {"cpus_per_task": 2, "max_num_timeout": 1000}),
    # A year. The plugin would give a job up after four hours.
    "hydra/launcher=submitit_local": _Plugin("slurm", _SUBMITIT, {"timeout_min": 365 * 24 * 60}),
    # The score is a return, and a trial that diverges should not end the study.
    "hydra/sweeper=optuna": _Plugin(
        "sweep", "hydra_plugins.hydra_optuna_sweeper", {"direction": "maximize", "max_failure_rate": 1.0}
    ),
}


def prepare_plugins(arguments: Sequence[str]) -> None:
    """Refuse a choice that is not installed, and change the defaults of those that are.

    A file in conf/ could not do that: Hydra deprecates one that shares a plugin's name, and one under another name
    would miss the users who pick the plugin's.
    """
    Plugins.instance()  # imports them, and they store their options
    store = ConfigStore.instance()
    for choice, plugin in _PLUGINS.items():
        if choice in arguments:
            require_extra(plugin.extra, plugin.module, choice)
        group, _, name = choice.partition("=")
        if f"{name}.yaml" in store.list(group):
            stored = store.load(f"{group}/{name}.yaml")
            store.store(name, OmegaConf.merge(stored.node, plugin.defaults), group, stored.package, stored.provider)


def refuse_idle_plugins(overrides: Sequence[str]) -> None:
    """For a single run, which Hydra would start here and now, perhaps on a cluster's login node."""
    for override in overrides:
        group, _, choice = override.partition("=")
        if group in ("hydra/launcher", "hydra/sweeper") and choice != "basic":
            raise ConfigError(f"{override} works only in a sweep, even of one job. Use: pipeline train -m ...")
