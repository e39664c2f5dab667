"""Hydra's optional launchers and sweeper: the extra that brings each, and defaults that suit training runs."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from hydra.core.config_loader import ConfigLoader
from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from hydra.plugins.plugin import Plugin
from omegaconf import DictConfig, open_dict

from pipeline.errors import ConfigError
from pipeline.imports import require_extra


class _Plugin(NamedTuple):
    """An optional plugin: the extra that installs it, its module, and the defaults that replace its own."""

    extra: str
    module: str
    defaults: dict[str, Any]


_OPTUNA = "hydra_plugins.hydra_optuna_sweeper"
_SUBMITIT = "hydra_plugins.hydra_submitit_launcher"
_PLUGINS = {
    "hydra/launcher=submitit_slurm": _Plugin(
        extra="slurm",
        module=_SUBMITIT,
        # Acting and learning need two CPUs to overlap. By default the plugin never requeues at a time limit.
        defaults={"cpus_per_task": 2, "max_num_timeout": 1000},
    ),
    "hydra/launcher=submitit_local": _Plugin(
        extra="slurm",
        module=_SUBMITIT,
        # The limit is a year. By default the plugin gives a job up after four hours.
        defaults={"timeout_min": 365 * 24 * 60},
    ),
    "hydra/launcher=joblib": _Plugin(
        extra="sweep",
        module="hydra_plugins.hydra_joblib_launcher",
        # joblib would hand several short jobs to one process at once, and leave another idle.
        defaults={"batch_size": "1"},
    ),
    "hydra/sweeper=optuna": _Plugin(
        extra="sweep",
        module=_OPTUNA,
        # The score is a return, and a trial that diverges should not end the study.
        defaults={"direction": "maximize", "max_failure_rate": 1.0, "pruner": None, "prune_interval": None},
    ),
}
_PBT = {
    "_target_": "hydra_plugins.pipeline.PopulationSweeper",  # Hydra builds only plugins whose names begin so
    "population": 4,
    "interval": None,
    "replace_fraction": 0.25,
    "redraw_probability": 0.25,
    "params": None,
}


def add_population_sweeper(build: Callable[..., Any]) -> None:
    """Offer `hydra/sweeper=pbt`. It is stored and not a file in conf/, so a user's own file of that name wins."""
    ConfigStore.instance().store("pbt", _PBT, "hydra/sweeper", provider="pipeline")
    classes: dict[Any, Any] = Plugins.instance().class_name_to_class
    classes[_PBT["_target_"]] = build


def prepare_plugins(arguments: Sequence[str]) -> None:
    """Refuse a plugin that is chosen but not installed, and change the defaults of those that are.

    A file in conf/ could not do that: Hydra deprecates one that shares a plugin's name, and one under another name
    would miss the users who pick the plugin's.
    """
    Plugins.instance()  # this imports the plugins, which then store their options
    store = ConfigStore.instance()
    for choice, plugin in _PLUGINS.items():
        if choice in arguments:
            require_extra(plugin.extra, plugin.module, choice)
        group, _, name = choice.partition("=")
        if f"{name}.yaml" in store.list(group):
            stored = store.load(f"{group}/{name}.yaml")
            with open_dict(stored.node):  # our subclass may have settings that the plugin lacks
                stored.node.merge_with(plugin.defaults)
            store.store(name, stored.node, group, stored.package, stored.provider)
    _substitute_subclasses()


class PreparedLoader:
    """Composes a sweep's jobs with our defaults. A job's own process imports the plugins again, which undoes them.

    Queued submitit jobs hold this class by name.
    """

    def __init__(self, loader: ConfigLoader) -> None:
        self._loader = loader

    def load_sweep_config(self, master_config: DictConfig, sweep_overrides: list[str]) -> DictConfig:
        prepare_plugins(())
        return self._loader.load_sweep_config(master_config, sweep_overrides)


def _substitute_subclasses() -> None:
    """Make Hydra build our subclass where the settings name a plugin's class, as users' own files may do too."""
    builders = {
        "hydra._internal.core_plugins.basic_sweeper.BasicSweeper": _build_grid_sweeper,
        f"{_OPTUNA}.optuna_sweeper.OptunaSweeper": _build_sweeper,
        f"{_SUBMITIT}.submitit_launcher.LocalLauncher": _build_local_launcher,
        f"{_SUBMITIT}.submitit_launcher.SlurmLauncher": _build_slurm_launcher,
    }
    classes: dict[str, Any] = Plugins.instance().class_name_to_class
    for name in builders.keys() & classes.keys():
        classes[name] = builders[name]


def _build_grid_sweeper(**settings: Any) -> Plugin:
    from pipeline.config.hydra.grid_sweeper import GridSweeper

    return GridSweeper(**settings)


# These import late, because the plugins are optional and Optuna takes a second to import.
def _build_sweeper(**settings: Any) -> Plugin:
    from pipeline.config.hydra.study import StudySweeper

    return StudySweeper(**settings)


def _build_local_launcher(**settings: Any) -> Plugin:
    from pipeline.config.hydra.submitit_launchers import LocalLauncher

    return LocalLauncher(**settings)


def _build_slurm_launcher(**settings: Any) -> Plugin:
    from pipeline.config.hydra.submitit_launchers import SlurmLauncher

    return SlurmLauncher(**settings)


def refuse_sweep_plugins(overrides: Sequence[str]) -> None:
    """Refuse a launcher or a sweeper for a single run. Hydra would ignore it, and perhaps train on a login node."""
    for override in overrides:
        group, _, choice = override.partition("=")
        if group in ("hydra/launcher", "hydra/sweeper") and choice != "basic":
            raise ConfigError(f"{override} works only in a sweep, even of one job. Use: pipeline train -m ...")
