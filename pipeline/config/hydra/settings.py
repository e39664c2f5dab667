"""Composing the settings with Hydra, and turning them into a job's `Config`.

"Settings" are Hydra's result: a `DictConfig` that is not yet checked or resolved.
"""

import copy
import dataclasses
import functools
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobRuntime
from hydra.version import VersionBase
from omegaconf import DictConfig, OmegaConf

from pipeline.config.changes import leaves
from pipeline.config.hydra.grammar import key_of, quote_text, search_path_of, unresolved
from pipeline.config.hydra.mistakes import COMPOSING_ERRORS, explain
from pipeline.config.hydra.naming import register_resolvers
from pipeline.config.hydra.overlay import OVERLAY_PROVIDER
from pipeline.config.hydra.overrides import prepare_arguments, refuse_dropped_callbacks
from pipeline.config.hydra.plugins import refuse_sweep_plugins
from pipeline.config.hydra.sources import Search, searching
from pipeline.config.keys import first_line
from pipeline.config.own_keys import own_keys, resolved_without
from pipeline.config.parse import parse_config
from pipeline.config.preset_versions import current_preset_version
from pipeline.config.presets import conf_dir
from pipeline.config.schema import Config
from pipeline.errors import ConfigError

log = logging.getLogger(__name__)

VERSION_BASE = "1.3"


def compose_settings(overrides: Sequence[str], values: Mapping[str, Any] | None = None) -> DictConfig:
    """Return the settings that these overrides give, with Hydra's own under the key `hydra`.

    `values` are then set by their dotted keys, as `++key=value` would set them.
    """
    overrides = quote_text(overrides)
    refuse_sweep_plugins(overrides)
    return _compose(prepare_arguments(overrides), Search(search_path_of(overrides)), values or {})


def compose_single_run(overrides: Sequence[str]) -> DictConfig:
    """Return the settings exactly as `hydra.main` composes them for a run that is not part of a sweep."""
    # `hydra.main` adds this override, and the name of a Slurm job's folder depends on every override.
    return compose_settings([*overrides, "hydra.mode=RUN"])


def run_dir_of(settings: DictConfig) -> Path:
    """Return the run folder that the settings name."""
    try:
        run_dir = Path(settings.hydra.run.dir)
        os.fsencode(run_dir)  # a YAML file can hold a name that the locale cannot
        return run_dir
    except COMPOSING_ERRORS as error:
        # The default folder contains env.name, so report a mistake in the job's own settings first.
        job_config(settings, settings.hydra)
        raise explain(error, unresolved(settings.hydra.overrides.hydra)) from None


@contextmanager
def as_current_job(settings: DictConfig) -> Iterator[None]:
    """Make the settings Hydra's current job inside the block, so that `${hydra:...}` resolves."""
    settings.hydra.runtime.output_dir = os.path.abspath(run_dir_of(settings))  # noqa: PTH100 (keeps symbolic links)
    current = HydraConfig.instance()
    outer_settings = current.cfg
    current.set_config(settings)
    try:
        yield
    finally:
        current.cfg = outer_settings


def job_config(
    settings: DictConfig,
    hydra_settings: Any,
    preset_version: int | None = None,
    values: Mapping[str, Any] | None = None,
) -> Config:
    """Return the checked configuration of a job. With an earlier `preset_version`, compose its command again."""
    overrides = unresolved(hydra_settings.overrides.task)
    values = values or {}
    if preset_version is not None and preset_version < current_preset_version():
        sources = hydra_settings.runtime.config_sources
        if any(source.provider == "main" and source.path == str(conf_dir()) for source in sources):
            built_in = ("hydra", OVERLAY_PROVIDER, "main", "schema")
            user_sources = [source for source in sources if source.provider not in built_in]
            user_folders = [f"{source.schema}://{source.path}" for source in user_sources]
            search = Search(user_folders, hydra_settings.job.config_name, preset_version)
            settings = _compose(overrides, search, values)
    if "hydra" in settings:
        settings = without_hydra(settings)
    added = [key_of(override) for override in overrides if override.startswith("+")]
    own = own_keys(settings, [*added, *values, *(key for key, _ in leaves(values))])
    config = parse_config(resolved_without(settings, own, overrides) if own else settings, overrides)
    if own:
        _say_once(f"These keys are not settings, and are taken for your own: {', '.join(map(str, own))}")
    refuse_dropped_callbacks(overrides, config.callbacks)
    return config


def without_hydra(settings: DictConfig) -> DictConfig:
    """Return a copy of the settings without the key `hydra`."""
    copied = OmegaConf.masked_copy(settings, [str(key) for key in settings if key != "hydra"])
    OmegaConf.copy_cache(settings, copied)  # so that ${now:} gives the time that is in the folder's name
    return copied


@functools.cache
def _say_once(message: str) -> None:
    log.info(message)


def _compose(overrides: list[str], search: Search, values: Mapping[str, Any]) -> DictConfig:
    try:
        with (
            _callers_hydra_kept(),
            searching(search),
            hydra.initialize_config_dir(str(conf_dir()), "train", VERSION_BASE),
        ):
            settings = hydra.compose(search.config_name, overrides, return_hydra_config=True)
    except COMPOSING_ERRORS as error:
        raise explain(error, overrides) from None
    for key in sorted(values, key=lambda key: key.count(".")):  # a key inside a mapping beats the mapping
        try:
            is_mapping = isinstance(values[key], dict)
            merges = is_mapping and OmegaConf.is_dict(
                OmegaConf.select(settings, key, throw_on_resolution_failure=False)
            )
            OmegaConf.update(settings, key, values[key], merge=merges, force_add=True)
        except (*COMPOSING_ERRORS, LookupError, TypeError) as error:
            raise ConfigError(f"{key} cannot be set to {values[key]!r}: {first_line(error)}.") from None
    return settings


@contextmanager
def _callers_hydra_kept() -> Iterator[None]:
    """Clear Hydra's global state for the block, and then put it back. The caller may be a Hydra application."""
    callers_hydra = GlobalHydra.instance().hydra
    job = copy.deepcopy(JobRuntime().conf)  # the later jobs of the caller's sweep are named from it
    version_base = VersionBase.instance().getbase()
    GlobalHydra.instance().clear()
    try:
        yield
    finally:
        GlobalHydra.instance().hydra = callers_hydra
        if callers_hydra is not None:
            JobRuntime().conf = job
            VersionBase.instance().version_base = version_base


def _store_defaults() -> None:
    """Give Hydra the schema's defaults, which conf/config.yaml builds on."""
    defaults = dataclasses.asdict(Config())
    del defaults["callbacks"]  # an empty mapping could not be merged with a user's list
    ConfigStore.instance().store("pipeline_defaults", defaults)


_store_defaults()
register_resolvers()
