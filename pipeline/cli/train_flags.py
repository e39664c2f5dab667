"""Telling Hydra's flags from the overrides of `pipeline train`, in whatever order they come."""

import argparse
from dataclasses import dataclass
from pathlib import Path

from pipeline.config.folders import refuse_missing_folder
from pipeline.config.grammar import quote_text
from pipeline.errors import ConfigError

_SWITCHES = ["--help -h", "--hydra-help", "--version", "--resolve", "--run -r", "--shell-completion -sc"]
_WITH_VALUE = ["--cfg -c", "--package -p", "--experimental-rerun"]
_OWN_FILES = ["--config-dir -cd", "--config-name -cn", "--config-path -cp"]


@dataclass(frozen=True)
class Command:
    overrides: list[str]  # quoted as Hydra needs them
    flags: list[str]
    sweeping: bool
    config_dir: str | None


def split_command(arguments: list[str]) -> Command:
    parser = argparse.ArgumentParser("pipeline train", "pipeline train [-m] [flags] [key=value ...]", add_help=False)
    parser.add_argument("overrides", nargs="*", default=[])
    parser.add_argument("--info", "-i", nargs="?")
    for names in ["--multirun -m", *_SWITCHES]:
        parser.add_argument(*names.split(), action="store_true")
    for names in [*_WITH_VALUE, *_OWN_FILES]:
        parser.add_argument(*names.split())
    options, unknown = parser.parse_known_intermixed_args(arguments)
    if unknown:
        raise ConfigError(
            f"{unknown[0]} is not a flag. Settings are written key=value, with no dashes, as in algo.lr=3e-4. "
            "`pipeline train --help` lists both."
        )
    flags = [argument for argument in arguments if argument not in options.overrides]
    config_dir = options.config_dir and str(Path(options.config_dir).expanduser())
    if config_dir:
        refuse_missing_folder(config_dir)
        flags += ["--config-dir", config_dir]  # the last one counts
    sweeping = options.multirun or "hydra.mode=MULTIRUN" in options.overrides
    return Command(quote_text(options.overrides, sweeping), flags, sweeping, config_dir)
