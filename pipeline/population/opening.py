"""Beginning a population's record, or checking that a command fits the one that is there."""

import dataclasses
import os

from pipeline.config.changes import MAY_CHANGE_ON_RESUME, changes
from pipeline.config.parse import parse_config
from pipeline.config.population import MemberLauncher, PopulationRequest
from pipeline.config.preset_versions import current_preset_version
from pipeline.config.schema import Config
from pipeline.errors import ConfigError
from pipeline.population.folders import BEST, member_name
from pipeline.population.record import RECORD, Record
from pipeline.population.table import TABLE


def open_record(request: PopulationRequest, launcher: MemberLauncher) -> tuple[Record, Config]:
    """Return the population's record, and the configuration that its members share. Nothing is written."""
    record = Record.read(request.folder)
    presets = record.presets if record else current_preset_version()
    config = launcher.config(presets)
    ranges = {key: str(each) for key, each in request.ranges.items()}
    if record is None:
        _refuse_used_folder(request)
        return Record(ranges, list(request.overrides), dataclasses.asdict(config), presets), config
    _refuse_changes(record, request, ranges, config)
    record.config = dataclasses.asdict(config)
    if sorted(record.overrides) != sorted(request.overrides):  # a raised budget may let an ended member go on
        record.overrides = list(request.overrides)
        for outcome in record.generations[-1].outcomes:
            outcome.has_ended = False
    return record, config


def _refuse_used_folder(request: PopulationRequest) -> None:
    for name in (TABLE, BEST, *map(member_name, range(request.size))):
        if os.path.lexists(request.folder / name):
            raise ConfigError(
                f"{request.folder} has {name}, which a population would replace, and no {RECORD} to go on from. "
                "Choose another hydra.sweep.dir."
            )


def _refuse_changes(record: Record, request: PopulationRequest, ranges: dict[str, str], config: Config) -> None:
    may_change = {*MAY_CHANGE_ON_RESUME, *request.volatile, *config.allow_changes}
    changed = changes(parse_config(record.config), config, may_change)
    for key in sorted(record.ranges.keys() | ranges.keys()):
        if record.ranges.get(key) != ranges.get(key):
            changed[key] = record.ranges.get(key, "not tuned"), ranges.get(key, "not tuned")
    size = len(record.generations[0].members)
    if size != request.size:
        changed["hydra.sweeper.population"] = str(size), str(request.size)
    if changed:
        listed = "".join(f"\n  {key}: {old} then, {new} now" for key, (old, new) in changed.items())
        raise ConfigError(
            f"{request.folder} holds a population with other settings:{listed}\n"
            "To resume it, put them back. For a new population, choose another hydra.sweep.dir."
        )
