"""Sorting runs by environment, and then into groups that differ only in their seeds."""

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
_KEYS_IN_LABEL = 3  # a label has more only where fewer would not tell the groups apart
_LONGEST_VALUE = 32


@dataclass(frozen=True)
class RunGroup:
    """The runs that differ only in their seeds."""

    rank: int  # from 1, by score
    label: str
    settings: dict[str, str]  # the settings that differ between groups, as text
    runs: list[Run]

    @property
    def stats(self) -> dict[str, float]:
        """The mean of each statistic, over the runs that have it."""
        names = {name for run in self.runs for name in run.stats}
        return {name: statistics.fmean(_values(self.runs, name)) for name in names}

    def curves(self, metric: str, axis: str) -> dict[str, Curve]:
        """Return the runs' curves of a metric, by the run's name."""
        return {run.name: run.curves[metric, axis] for run in self.runs if (metric, axis) in run.curves}

    def deviation(self, name: str) -> float | None:
        """Return the sample standard deviation of a statistic, or None if fewer than two runs have it."""
        values = _values(self.runs, name)
        return statistics.stdev(values) if len(values) > 1 else None

    @property
    def statuses(self) -> Counter[str]:
        return Counter(run.status for run in self.runs)


@dataclass(frozen=True)
class Comparison:
    """The ranked groups of one environment. Returns in different environments have no common scale."""

    environment: str
    groups: list[RunGroup]  # the best first
    keys: list[str]  # the keys of the settings that differ; those in the labels come first
    shared: dict[str, str]  # the settings that all the runs have in common

    @property
    def runs(self) -> list[Run]:
        return [run for group in self.groups for run in group.runs]


def compare(runs: Sequence[Run]) -> list[Comparison]:
    """Return one comparison for each environment among the runs."""
    by_environment: defaultdict[str, list[Run]] = defaultdict(list)
    for run in runs:
        by_environment[run.environment].append(run)
    return [_comparison(environment, members) for environment, members in sorted(by_environment.items())]


def _comparison(environment: str, runs: list[Run]) -> Comparison:
    every_key = dict.fromkeys(key for run in runs for key in run.settings)
    varying = [key for key in every_key if len({run.settings.get(key) for run in runs}) > 1]
    keys = [key for key in varying if not _is_seed(key, runs)]
    # The keys that a sweep varies come first, and the callbacks' many arguments last.
    keys.sort(key=lambda key: (not any(f"{key}=" in run.name for run in runs), key.startswith("callbacks")))
    members: defaultdict[tuple[str | None, ...], list[Run]] = defaultdict(list)
    for run in runs:
        members[tuple(map(run.settings.get, keys))].append(run)
    ranked = sorted(members.values(), key=_mean_score, reverse=True)
    settings = [{key: _as_text(group_runs[0].settings.get(key)) for key in keys} for group_runs in ranked]
    label_keys = _label_keys(keys, settings)
    keys = list(dict.fromkeys(label_keys + keys))
    groups: list[RunGroup] = []
    for group_runs, differing, label in zip(ranked, settings, _labels(label_keys, settings), strict=True):
        if not label:  # there is only one group
            label = group_runs[0].name if len(group_runs) == 1 else f"{len(group_runs)} runs"
        ordered = {key: differing[key] for key in keys}
        groups.append(RunGroup(rank=len(groups) + 1, label=label, settings=ordered, runs=group_runs))
    shared = {key: _as_text(runs[0].settings[key]) for key in every_key if key not in varying}
    return Comparison(environment, groups, keys, shared)


def _mean_score(runs: Sequence[Run]) -> float:
    scores = _values(runs, "return")
    return statistics.fmean(scores) if scores else -math.inf


def _values(runs: Sequence[Run], name: str) -> list[float]:
    """Return a statistic of each run that has it."""
    return [run.stat(name) for run in runs if math.isfinite(run.stat(name))]


def _is_seed(key: str, runs: Sequence[Run]) -> bool:
    """Return whether a setting is the seed or follows it, as in `env.kwargs.map_seed=${seed}`."""
    return key.endswith("seed") and all(run.settings.get(key) == run.settings.get("seed") for run in runs)


def _label_keys(keys: list[str], settings: Sequence[Mapping[str, str]]) -> list[str]:
    """Return enough keys to tell the groups apart. A preset changes many settings at once, and one can name it."""
    if len(keys) <= _KEYS_IN_LABEL:
        return keys
    chosen: list[str] = []
    distinct_labels = 1
    for key in keys:
        count = len({tuple(each[name] for name in (*chosen, key)) for each in settings})
        if count > distinct_labels:
            chosen.append(key)
            distinct_labels = count
    return chosen


def _labels(keys: list[str], settings: Sequence[Mapping[str, str]]) -> list[str]:
    """Return each group's label, such as `lr=0.001, epochs=2`. Labels that would be equal get their ranks added."""
    last_parts = [key.rpartition(".")[2] for key in keys]
    names = {key: last if last_parts.count(last) == 1 else key for key, last in zip(keys, last_parts, strict=True)}
    brief = [", ".join(f"{names[key]}={shortened(each[key])}" for key in keys) for each in settings]
    return [f"{label} (#{rank})" if brief.count(label) > 1 else label for rank, label in enumerate(brief, start=1)]


def shortened(text: str) -> str:
    """Return a setting's value for a label: a long number rounded, or the end of a long text such as a path."""
    with suppress(ValueError):
        if "." in text and len(text) > 8:
            return f"{float(text):.4g}"
    return text if len(text) <= _LONGEST_VALUE else f"…{text[1 - _LONGEST_VALUE :]}"


def _as_text(stored: str | None) -> str:
    if stored is None:
        return _NOT_SET
    return json.loads(stored) if stored.startswith('"') else stored
