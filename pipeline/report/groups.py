"""Runs sorted by environment, and within one into groups that differ only in their seeds."""

import json
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from pipeline.report.curves import Curve
from pipeline.report.run import Run

_NOT_SET = "not set"
_KEYS_IN_LABEL = 3  # more only where fewer would not tell the groups apart
_LONGEST_VALUE = 32


@dataclass(frozen=True)
class Group:
    rank: int  # from 1, by score
    label: str
    settings: dict[str, str]  # those that differ between groups, as text
    runs: list[Run]

    @property
    def figures(self) -> dict[str, float]:
        """Each is the mean over the runs that have it."""
        names = {name for run in self.runs for name in run.figures}
        return {name: statistics.fmean(_values(self.runs, name)) for name in names}

    def curves(self, figure: str, axis: str) -> dict[str, Curve]:
        """By the run's name."""
        return {run.name: run.curves[figure, axis] for run in self.runs if (figure, axis) in run.curves}

    def deviation(self, name: str) -> float | None:
        values = _values(self.runs, name)
        return statistics.stdev(values) if len(values) > 1 else None

    @property
    def statuses(self) -> Counter[str]:
        return Counter(run.status for run in self.runs)


@dataclass(frozen=True)
class Comparison:
    """Returns in two environments have no common scale, so each has its own ranking and charts."""

    environment: str
    groups: list[Group]  # the best first
    keys: list[str]  # of the settings that differ; those in the labels first
    shared: dict[str, str]

    @property
    def runs(self) -> list[Run]:
        return [run for group in self.groups for run in group.runs]


def compare(runs: Sequence[Run]) -> list[Comparison]:
    by_environment: defaultdict[str, list[Run]] = defaultdict(list)
    for run in runs:
        by_environment[run.environment].append(run)
    return [_comparison(environment, own) for environment, own in sorted(by_environment.items())]


def _comparison(environment: str, runs: list[Run]) -> Comparison:
    every_key = dict.fromkeys(key for run in runs for key in run.settings)
    varying = [key for key in every_key if len({run.settings.get(key) for run in runs}) > 1]
    keys = [key for key in varying if not _is_seed(key, runs)]
    # A sweep's own come first, and the callbacks' many arguments last.
    keys.sort(key=lambda key: (not any(f"{key}=" in run.name for run in runs), key.startswith("callbacks")))
    members: defaultdict[tuple[str | None, ...], list[Run]] = defaultdict(list)
    for run in runs:
        members[tuple(map(run.settings.get, keys))].append(run)
    ranked = sorted(members.values(), key=lambda own: -statistics.fmean(_values(own, "return") or [-math.inf]))
    settings = [{key: _as_text(own[0].settings.get(key)) for key in keys} for own in ranked]
    telling = _telling_keys(keys, settings)
    keys = list(dict.fromkeys(telling + keys))
    groups: list[Group] = []
    for own, differing, label in zip(ranked, settings, _labels(telling, settings), strict=True):
        unlabelled = own[0].name if len(own) == 1 else f"{len(own)} runs"  # for the only group
        groups.append(Group(len(groups) + 1, label or unlabelled, {key: differing[key] for key in keys}, own))
    shared = {key: _as_text(runs[0].settings[key]) for key in every_key if key not in varying}
    return Comparison(environment, groups, keys, shared)


def _values(runs: Sequence[Run], name: str) -> list[float]:
    return [value for run in runs if math.isfinite(value := run.figure(name))]


def _is_seed(key: str, runs: Sequence[Run]) -> bool:
    """The seed itself, or a setting such as `env.kwargs.map_seed=${seed}`."""
    return key.endswith("seed") and all(run.settings.get(key) == run.settings.get("seed") for run in runs)


def _telling_keys(keys: list[str], settings: Sequence[Mapping[str, str]]) -> list[str]:
    """Another preset changes many settings at once, and one of them is enough to name it."""
    if len(keys) <= _KEYS_IN_LABEL:
        return keys
    telling: list[str] = []
    told_apart = 1
    for key in keys:
        if (count := len({tuple(each[name] for name in (*telling, key)) for each in settings})) > told_apart:
            telling.append(key)
            told_apart = count
    return telling


def _labels(keys: list[str], settings: Sequence[Mapping[str, str]]) -> list[str]:
    last_parts = [key.rpartition(".")[2] for key in keys]
    names = {key: last if last_parts.count(last) == 1 else key for key, last in zip(keys, last_parts, strict=True)}
    brief = [", ".join(f"{names[key]}={shortened(each[key])}" for key in keys) for each in settings]
    return [f"{label} (#{rank})" if brief.count(label) > 1 else label for rank, label in enumerate(brief, start=1)]


def shortened(text: str) -> str:
    """A tuner proposes numbers of seventeen digits, and a path differs at its end."""
    with suppress(ValueError):
        if "." in text and len(text) > 8:
            return f"{float(text):.4g}"
    return text if len(text) <= _LONGEST_VALUE else f"…{text[1 - _LONGEST_VALUE :]}"


def _as_text(stored: str | None) -> str:
    if stored is None:
        return _NOT_SET
    return json.loads(stored) if stored.startswith('"') else stored
