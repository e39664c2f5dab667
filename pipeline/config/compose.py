"""Hydra's side of the configuration: where conf/ is, what it builds on, and applying overrides."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException, OverrideParseException
from omegaconf import OmegaConf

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
    parse_overrides(overrides)
    refuse_idle_plugins(overrides)
    refuse_unknown_callbacks(overrides, conf_dir())
    global_hydra = GlobalHydra.instance()
    callers_hydra = global_hydra.hydra  # the caller may be a Hydra application itself
    global_hydra.clear()
    try:
        with hydra.initialize_config_dir(str(conf_dir()), version_base="1.3", job_name="train"):
            settings = hydra.compose("config", imply_gym(overrides), return_hydra_config=True)
    except HydraException as error:
        raise ConfigError(str(error).split("\n\nConfig search path")[0]) from None
    finally:
        GlobalHydra.instance().hydra = callers_hydra
    config = parse_config(OmegaConf.masked_copy(settings, [str(key) for key in settings if key != "hydra"]))
    refuse_dropped_callbacks(overrides, config.callbacks)
    return config, Path(settings.hydra.run.dir)


def parse_overrides(overrides: Sequence[str]) -> list[Override]:
    try:
        return OverridesParser.create().parse_overrides(list(overrides))
    except OverrideParseException as error:
        raise ConfigError(
            f"Cannot read {error.override}: {str(error).splitlines()[0]}. Write key=value, and put a value "
            """with spaces, commas or = in inner quotes: 'key="a value"'."""
        ) from None


def override(config: Config, overrides: Sequence[str]) -> Config:
    """A saved configuration with `key=value` overrides, in Hydra's grammar, applied over it."""
    settings = dataclasses.asdict(config)
    for entry in parse_overrides(overrides):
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
