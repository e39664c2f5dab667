"""Splitting the arguments of `pipeline train` into Hydra's flags and overrides, which may come in any order."""

import argparse
from dataclasses import dataclass
from pathlib import Path

from pipeline.config.hydra.grammar import quote_text
from pipeline.config.hydra.sources import DEFAULT_CONFIG_NAME, refuse_missing_folder
from pipeline.errors import ConfigError

_SWITCHES = [
    ("--multirun", "-m"),
    ("--help", "-h"),
    ("--hydra-help",),
    ("--version",),
    ("--resolve",),
    ("--run", "-r"),
    ("--shell-completion", "-sc"),
]
_FLAGS_WITH_VALUE = [
    ("--cfg", "-c"),
    ("--package", "-p"),
    ("--experimental-rerun",),
    ("--config-dir", "-cd"),
    ("--config-name", "-cn"),
    ("--config-path", "-cp"),
]


@dataclass(frozen=True)
class Command:
    """The arguments of one `pipeline train` command."""

    overrides: list[str]  # quoted as Hydra needs them
    flags: list[str]
    is_sweep: bool
    config_dir: str | None
    config_name: str

    @property
    def has_help_flag(self) -> bool:
        return "--help" in self.flags or "-h" in self.flags

    @property
    def asks_only_for_help(self) -> bool:
        return self.flags in (["--help"], ["-h"]) and not self._configures_hydra

    @property
    def needs_hydra_main(self) -> bool:
        """Whether the command uses a feature of Hydra beyond composing the settings."""
        return bool(self.flags) or self._configures_hydra

    @property
    def _configures_hydra(self) -> bool:
        keys = {override.partition("=")[0] for override in self.overrides}
        return any("hydra" in key for key in keys - {"hydra.run.dir"})


def split_command(arguments: list[str]) -> Command:
    parser = argparse.ArgumentParser("pipeline train", "pipeline train [-m] [flags] [key=value ...]", add_help=False)
    parser.add_argument("overrides", nargs="*", default=[])
    parser.add_argument("--info", "-i", nargs="?")
    for names in _SWITCHES:
        parser.add_argument(*names, action="store_true")
    for names in _FLAGS_WITH_VALUE:
        parser.add_argument(*names)
    options, unknown = parser.parse_known_intermixed_args(arguments)
    if unknown:
        raise ConfigError(
            f"{unknown[0]} is not a flag. Settings are written key=value, with no dashes, as in algo.lr=3e-4. "
            "`pipeline train --help` lists both."
        )
    flags = [argument for argument in arguments if argument not in options.overrides]
    config_dir = str(Path(options.config_dir).expanduser()) if options.config_dir else None
    if config_dir:
        refuse_missing_folder(config_dir)
        flags += ["--config-dir", config_dir]  # Hydra takes the last one, and does not expand a ~
    is_sweep = options.multirun or "hydra.mode=MULTIRUN" in options.overrides
    return Command(
        overrides=quote_text(options.overrides, is_sweep),
        flags=flags,
        is_sweep=is_sweep,
        config_dir=config_dir,
        config_name=options.config_name or DEFAULT_CONFIG_NAME,
    )
