"""Reading all the runs of a report, and what else its outputs are made from."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from pipeline.errors import ConfigError, PipelineError, did_you_mean
from pipeline.report import population
from pipeline.report.aggregates import Aggregate, aggregates_of
from pipeline.report.faults import abridged
from pipeline.report.finding import find_runs
from pipeline.report.groups import Comparison, compare, short_names
from pipeline.report.methods import Method
from pipeline.report.normalization import Scale, read_scales
from pipeline.report.population import Population
from pipeline.report.run import Run, read_run
from pipeline.report.settings import described, every_key

_POINTS_IN_A_CHART = 6000  # shared among the runs, so that a large sweep's page stays small
_MIN_POINTS_IN_A_CURVE = 50
_MAX_POINTS_IN_A_CURVE = 300
T = TypeVar("T")


@dataclass(frozen=True)
class Study:
    """Everything that a page, a figure or a table can show."""

    title: str
    runs: list[Run]
    unreadable: dict[str, str]  # why each run or population that is left out cannot be read
    comparisons: list[Comparison]
    scales: dict[str, Scale]  # by task; empty unless scores are normalised
    aggregates: list[Aggregate]
    populations: dict[str, Population]  # by name

    @property
    def methods(self) -> list[Method]:
        return sorted({group.method for comparison in self.comparisons for group in comparison.groups})

    def caveats(self) -> Iterator[str]:
        """Yield what the reader of a figure or a table should know, and cannot see in it."""
        for comparison in self.comparisons:
            for run in comparison.runs:
                if "return" not in run.stats:
                    yield f"{run.name} has no score in {comparison.title}, and is left out."
        for run in self.runs:
            if run.status not in ("finished", "stopped") and any("return" in each.stats for each in run.roles or [run]):
                yield f"{run.name} has the status {run.status}. Its score at {run.steps:,} steps counts like any other."
        for aggregate in self.aggregates:
            if len(aggregate.tasks) > 1:
                for method, tasks in aggregate.missing.items():
                    yield f"{method.name} has no score in {', '.join(tasks)}, so it has no IQM or profile."
        if not self.scales and any(len(aggregate.tasks) > 1 for aggregate in self.aggregates):
            yield "The IQM and the profiles pool raw returns. If the tasks' scales differ, give --normalize."


def read_study(paths: Sequence[Path], task_keys: Sequence[str], labels: Mapping[str, str], table: Path | None) -> Study:
    """Read the runs under `paths`. `task_keys` tell tasks apart, and `table` has the scores to normalise by."""
    folders = find_runs(paths)
    points = min(max(_POINTS_IN_A_CHART // len(folders), _MIN_POINTS_IN_A_CURVE), _MAX_POINTS_IN_A_CURVE)
    by_name, unreadable = read_runs(folders, partial(read_run, points=points))
    runs = list(by_name.values())
    populations, damaged = _read_populations(runs)
    _split_tasks(runs, task_keys)
    comparisons = compare(runs, labels)
    short = short_names([each.task for each in comparisons])
    scales = (
        read_scales(table, {each.task: [each.task, short[each.task], each.title] for each in comparisons})
        if table
        else {}
    )
    names = [path.expanduser().resolve().name for path in paths]
    title = ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more"
    return Study(
        title, runs, unreadable | damaged, comparisons, scales, aggregates_of(comparisons, scales), populations
    )


def read_runs(folders: Mapping[str, Path], read: Callable[[str, Path], T]) -> tuple[dict[str, T], dict[str, str]]:
    """Return `read(name, path)` of the runs that can be read, and why each of the others cannot."""
    runs, unreadable = _read_each(folders, read)
    if not runs:
        raise ConfigError("No run can be read." + "".join(f"\n  {name}: {why}" for name, why in unreadable.items()))
    return runs, unreadable


def _read_each(folders: Mapping[str, Path], read: Callable[[str, Path], T]) -> tuple[dict[str, T], dict[str, str]]:
    found = {}
    unreadable = {}
    for name, path in folders.items():
        try:
            found[name] = read(name, path)
        except Exception as error:  # a folder can be damaged in any way, and must not cost the others their report
            text = str(error) if isinstance(error, PipelineError) else f"{type(error).__name__}: {error}"
            unreadable[name] = abridged(text)
    return found, unreadable


def _read_populations(runs: Sequence[Run]) -> tuple[dict[str, Population], dict[str, str]]:
    """Mark the tuned settings of each population's runs. Return the populations to draw, and the damaged ones."""
    sweeps = {run.name: sweep for run in runs if (sweep := population.sweep_of(run.path.resolve()))}
    histories = {str(sweep / population.HISTORY): sweep for sweep in sweeps.values()}
    found, damaged = _read_each(histories, lambda _, sweep: Population.read(sweep))
    by_sweep = {each.path: each for each in found.values()}
    drawn: dict[Path, str] = {}
    for run in runs:
        if (sweep := sweeps.get(run.name)) in by_sweep:
            run.settings |= by_sweep[sweep].settings_of(run.path.resolve())  # in place, as its roles share them
            if population.MEMBER in run.settings and by_sweep[sweep].turns:
                drawn.setdefault(sweep, run.name.rpartition("/")[0] or sweep.name)
    return {name: by_sweep[sweep] for sweep, name in drawn.items()}, damaged


def _split_tasks(runs: Sequence[Run], keys: Sequence[str]) -> None:
    """Add the values of these settings to the names of the runs' environments."""
    known = every_key(run.settings for run in runs)
    for key in keys:
        if key not in known:
            hint = did_you_mean(key, known) or " Give a dotted key from their config.yaml."
            raise ConfigError(f"--task {key} is not a setting of these runs.{hint}")
    for run in runs:
        if own_keys := [key for key in keys if key in run.settings and key not in ("env.id", "env.factory")]:
            for part in (run, *run.roles):
                part.environment += f", {described(run.settings, own_keys, str)}"
