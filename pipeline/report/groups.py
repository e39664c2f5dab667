"""Sorting runs by task, and then into groups that differ only in their seeds."""

import math
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pipeline.errors import ConfigError
from pipeline.report.curves import Curve
from pipeline.report.methods import Method, method_keys, name_methods, natural_order, ordered_methods
from pipeline.report.run import Run
from pipeline.report.settings import as_text

_ID = re.compile(r"^(?:[\w.]+:)?(?:ALE/|popgym-)?([^,]+?)-v\d+\b")


@dataclass(frozen=True)
class RunGroup:
    """The runs of one method in one task. They differ only in their seeds."""

    rank: int  # from 1, by score
    method: Method
    label: str  # on the page: the method's name, or the runs' if there is nothing to compare them with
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

    @property
    def scores(self) -> list[float]:
        """The score of each run that has one."""
        return _values(self.runs, "return")

    def deviation(self, name: str) -> float | None:
        """Return the sample standard deviation of a statistic, or None if fewer than two runs have it."""
        values = _values(self.runs, name)
        return statistics.stdev(values) if len(values) > 1 else None

    @property
    def statuses(self) -> Counter[str]:
        return Counter(run.status for run in self.runs)


@dataclass(frozen=True)
class Comparison:
    """The ranked groups of one task. Returns in different tasks have no common scale."""

    task: str
    title: str  # its name in figures and tables
    groups: list[RunGroup]  # the best first
    keys: list[str]  # the keys of the settings that differ; those in the labels come first
    shared: dict[str, str]  # the settings that all the runs have in common

    @property
    def runs(self) -> list[Run]:
        return [run for group in self.groups for run in group.runs]

    @property
    def role(self) -> str:
        return self.groups[0].runs[0].role


def compare(runs: Sequence[Run], labels: Mapping[str, str]) -> list[Comparison]:
    """Return one comparison for each task among the runs. `labels` gives new names to methods and tasks."""
    by_task: defaultdict[str, list[Run]] = defaultdict(list)
    for run in runs:
        for part in run.roles or [run]:
            by_task[part.task].append(part)
    differing = {task: method_keys(parts) for task, parts in by_task.items()}
    ranked = {task: _ranked_groups(by_task[task], differing[task]) for task in sorted(by_task, key=natural_order)}
    places = [(task, rank) for task, groups in ranked.items() for rank in range(len(groups))]
    named = dict(zip(places, name_methods([ranked[task][rank][0] for task, rank in places], differing), strict=True))
    titles = short_names(list(ranked))
    _check_labels(labels, [*(name for name, _ in named.values()), *titles.values()])
    methods = _methods({place: labels.get(name, name) for place, (name, _) in named.items()}, list(labels.values()))
    is_named = len(set(methods.values())) > 1 or any(name in labels for name, _ in named.values())

    comparisons = []
    for task, members in ranked.items():
        in_names = [key for rank in range(len(members)) for key in named[task, rank][1] if key in differing[task]]
        keys = list(dict.fromkeys(in_names + differing[task]))
        groups = []
        for rank, group_runs in enumerate(members):
            method = methods[task, rank]
            plain = group_runs[0].name if len(group_runs) == 1 else f"{len(group_runs)} runs"
            settings = {key: as_text(group_runs[0].settings.get(key)) for key in keys}
            groups.append(RunGroup(rank + 1, method, method.name if is_named else plain, settings, group_runs))
        comparisons.append(
            Comparison(task, labels.get(titles[task], titles[task]), groups, keys, _shared(by_task[task]))
        )
    return comparisons


def _ranked_groups(runs: Sequence[Run], keys: Sequence[str]) -> list[list[Run]]:
    members: defaultdict[tuple[str | None, ...], list[Run]] = defaultdict(list)
    for run in runs:
        members[tuple(map(run.settings.get, keys))].append(run)
    return sorted(members.values(), key=_mean_score, reverse=True)


def _shared(runs: Sequence[Run]) -> dict[str, str]:
    pairs = runs[0].settings.items()
    return {key: as_text(text) for key, text in pairs if all(run.settings.get(key) == text for run in runs)}


def short_names(tasks: Sequence[str]) -> dict[str, str]:
    """Return each task's name without its id's suite and version, unless two tasks would then have the same."""
    short = {task: _ID.sub(r"\1", task) for task in tasks}
    counts = Counter(short.values())
    return {task: name if counts[name] == 1 else task for task, name in short.items()}


def _check_labels(labels: Mapping[str, str], names: Sequence[str]) -> None:
    for name in labels:
        if name not in names:
            known = "; ".join(sorted(set(names), key=natural_order))
            raise ConfigError(f"--label {name!r} names no method or task. Use one of these: {known}")


def _methods(names: Mapping[tuple[str, int], str], first: Sequence[str]) -> dict[tuple[str, int], Method]:
    """Return the method of each group, given its name. Both are by the group's task and rank."""
    ranks: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for (task, rank), name in names.items():
        if task in ranks[name]:
            raise ConfigError(f"Two methods of {task} are both named {name!r}. Give each its own name with --label.")
        ranks[name][task] = rank
    methods = ordered_methods({name: statistics.fmean(each.values()) for name, each in ranks.items()}, first)
    return {place: methods[name] for place, name in names.items()}


def _mean_score(runs: Sequence[Run]) -> float:
    scores = _values(runs, "return")
    return statistics.fmean(scores) if scores else -math.inf


def _values(runs: Sequence[Run], name: str) -> list[float]:
    """Return a statistic of each run that has it."""
    return [run.stat(name) for run in runs if math.isfinite(run.stat(name))]
