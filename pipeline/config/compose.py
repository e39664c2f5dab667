"""Hydra's side of the configuration: where conf/ is, what it builds on, and applying overrides."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from omegaconf import DictConfig, OmegaConf

from pipeline.config.editions import EDITION, conf_of_edition
from pipeline.config.folders import reading
from pipeline.config.grammar import parse_overrides, quote_text
from pipeline.config.mistakes import COMPOSING_ERRORS, explain
from pipeline.config.naming import register_resolvers
from pipeline.config.overrides import imply_gym, refuse_dropped_callbacks, refuse_unknown_callbacks
from pipeline.config.parse import parse_config
from pipeline.config.plugins import refuse_idle_plugins
from pipeline.config.schema import Config
from pipeline.errors import ConfigError


def conf_dir() -> Path:
    """Inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).resolve().parents[1]
    shipped = package / "_conf"
    return shipped if shipped.is_dir() else package.parent / "conf"


def compose(overrides: Sequence[str]) -> tuple[Config, Path]:
    """The configuration and the run folder that `pipeline train` would take from these overrides."""
    settings = compose_settings(overrides)
    return job_config(settings, settings.hydra), run_dir_of(settings)


def compose_settings(overrides: Sequence[str]) -> DictConfig:
    """Not yet checked or resolved, and with Hydra's own under `hydra`."""
    overrides = quote_text(overrides)
    refuse_idle_plugins(overrides)
    refuse_unknown_callbacks(overrides, conf_dir())
    return _compose(conf_dir(), "config", imply_gym(overrides), search_path_of(overrides))


def search_path_of(overrides: Sequence[str]) -> list[str]:
    given = parse_overrides([override for override in overrides if override.startswith("hydra.searchpath=")])
    folders = given[0].value() if given else None
    return [str(folder) for folder in folders if "${" not in str(folder)] if isinstance(folders, list) else []


def run_dir_of(settings: DictConfig) -> Path:
    try:
        return Path(settings.hydra.run.dir)
    except COMPOSING_ERRORS as error:
        _ = job_config(settings, settings.hydra)  # the default folder only repeats a mistake in env.name
        raise explain(error, _typed(settings.hydra.overrides.hydra)) from None


def job_config(settings: DictConfig, job: Any, edition: int = EDITION) -> Config:
    """Checks `settings`, or what the same command gives with an earlier edition's presets. `job` is Hydra's part."""
    overrides = _typed(job.overrides.task)
    sources = job.runtime.config_sources
    if edition < EDITION and any(each.provider == "main" and each.path == str(conf_dir()) for each in sources):
        own = [each for each in sources if each.provider not in ("hydra", "main", "schema")]
        with conf_of_edition(conf_dir(), edition) as conf:
            settings = _compose(conf, job.job.config_name, overrides, [f"{each.schema}://{each.path}" for each in own])
    if "hydra" in settings:
        settings = without_hydra(settings)
    config = parse_config(settings, overrides)
    refuse_dropped_callbacks(overrides, config.callbacks)
    return config


def without_hydra(settings: DictConfig) -> DictConfig:
    own = OmegaConf.masked_copy(settings, [str(key) for key in settings if key != "hydra"])
    OmegaConf.copy_cache(settings, own)  # so that ${now:} is the folder's time
    return own


def _typed(overrides: Any) -> list[str]:
    """Reading the items one by one would resolve their interpolations."""
    return [str(override) for override in OmegaConf.to_container(overrides) or ()]


def _compose(conf: Path, name: str, overrides: list[str], folders: Sequence[str]) -> DictConfig:
    global_hydra = GlobalHydra.instance()
    callers_hydra = global_hydra.hydra  # the caller may be a Hydra application itself
    global_hydra.clear()
    try:
        with reading(folders), hydra.initialize_config_dir(str(conf), version_base="1.3", job_name="train"):
            return hydra.compose(name, overrides, return_hydra_config=True)
    except COMPOSING_ERRORS as error:
        raise explain(error, overrides) from None
    finally:
        GlobalHydra.instance().hydra = callers_hydra


def override(config: Config, overrides: Sequence[str]) -> Config:
    """A saved configuration with `key=value` overrides, in Hydra's grammar, applied over it."""
    settings = dataclasses.asdict(config)
    for entry in parse_overrides(quote_text(overrides)):
        if entry.is_sweep_override():
            raise ConfigError(f"{entry.input_line} has several values. Give one, or a list in brackets.")
        *parents, last = entry.key_or_group.split(".")
        section = settings
        for name in parents:
            section = section.setdefault(name, {})
            if not isinstance(section, dict):
                raise ConfigError(f"{entry.input_line}: {name} has no keys of its own. Set it as a whole.")
        if entry.is_delete():
            section.pop(last, None)
        else:
            section[last] = entry.value()
    return parse_config(settings)


# Without `callbacks`: an empty mapping there could not be merged with a user's list.
_DEFAULTS = {key: value for key, value in dataclasses.asdict(Config()).items() if key != "callbacks"}
ConfigStore.instance().store("pipeline_defaults", _DEFAULTS)
register_resolvers()
