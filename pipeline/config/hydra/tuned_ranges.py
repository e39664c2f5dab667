"""Reading the ranges of a population's tuned settings from a command, and refusing those that could not take effect."""

import dataclasses
import fnmatch
import math
from collections.abc import Callable, Mapping, Sequence

from hydra.core.override_parser.types import IntervalSweep, Override

from pipeline.config.changes import can_be_allowed, stored_values
from pipeline.config.population import Values
from pipeline.config.ranges import Choice, Interval, Range
from pipeline.config.schema import Config
from pipeline.errors import ConfigError

# A member that takes over another's weights can go on with new values of these.
_TUNABLE = ("algo.*", "env.kwargs.*", "env.num_envs", "model.auxiliary.*.weight", "policies.*.algo.*", "callbacks.*")
_MOST_CHECKED = 8  # of a choice's values at each end, since composing each takes a moment


def split_overrides(overrides: Sequence[Override]) -> tuple[dict[str, Range], list[str]]:
    """Return the range of each tuned key, which keeps its plus if it has one, and the overrides that are fixed."""
    last = {override.get_key_element(): override for override in overrides}
    ranges = {key: _range_of(override) for key, override in last.items() if override.is_sweep_override()}
    if not ranges:
        raise ConfigError(
            "hydra/sweeper=pbt has no setting to tune. Give one a range, as in 'algo.lr=tag(log,interval(1e-5,1e-2))'."
        )
    return ranges, [str(override.input_line) for key, override in last.items() if key not in ranges]


def first_values(ranges: Mapping[str, Range]) -> dict[str, str]:
    return {key: each.extremes[0] for key, each in ranges.items()}


def checked(ranges: Mapping[str, Range], compose: Callable[[Values], Config]) -> dict[str, Range]:
    """Refuse a range with a value that its setting cannot take. An interval of a whole setting becomes whole."""
    first = first_values(ranges)
    config = compose(first)
    values = stored_values(config)
    found = {}
    for key, each in ranges.items():
        name = key.lstrip("+")
        if not can_be_allowed(name, config):
            raise ConfigError(f"{name} cannot change during this run, so a population cannot tune it. Give one value.")
        for value in {*each.extremes[1:_MOST_CHECKED], *each.extremes[-_MOST_CHECKED:]} - {first[key]}:
            compose(first | {key: value})
        is_whole = type(values.get(name)) is int
        found[key] = dataclasses.replace(each, is_whole=True) if is_whole and isinstance(each, Interval) else each
    return found


def _range_of(override: Override) -> Range:
    key = override.key_or_group
    if not any(fnmatch.fnmatchcase(key, pattern) for pattern in _TUNABLE):
        raise ConfigError(
            f"{override.input_line}: a member that takes over another's run cannot change {key}. Give it one value, "
            f"and train a population for each in a folder of its own. A population can tune {', '.join(_TUNABLE)}."
        )
    sweep = override.value()
    if not isinstance(sweep, IntervalSweep):
        return Choice(tuple(dict.fromkeys(override.sweep_string_iterator())))
    assert sweep.start is not None and sweep.end is not None
    is_log = "log" in sweep.tags
    if not (0 if is_log else -math.inf) < sweep.start < sweep.end < math.inf:
        raise ConfigError(
            f"{override.input_line} is not a range. Give two finite numbers, the lower one first"
            f"{', and both above 0' if is_log else ''}."
        )
    return Interval(sweep.start, sweep.end, is_log, is_whole=isinstance(sweep.start, int))
