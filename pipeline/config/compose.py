"""Building a `Config` from overrides, for callers that do not start a training job."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from pipeline.config.hydra.grammar import parse_overrides, quote_text
from pipeline.config.hydra.settings import compose_settings, job_config, run_dir_of
from pipeline.config.parse import parse_config
from pipeline.config.schema import Config
from pipeline.errors import ConfigError


def compose(overrides: Sequence[str]) -> tuple[Config, Path]:
    """Return the configuration and the run folder that `pipeline train` would take from these overrides."""
    settings = compose_settings(overrides)
    return job_config(settings, settings.hydra), run_dir_of(settings)


def override(config: Config, overrides: Sequence[str]) -> Config:
    """Return a copy of a saved configuration with `key=value` overrides, in Hydra's grammar, applied to it."""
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
