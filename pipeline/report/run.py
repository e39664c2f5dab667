"""One run folder, reduced to the statistics and the short curves that the page shows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

import numpy as np

from pipeline.report import ratings, roles
from pipeline.report.chart_spec import LEARNER_CHARTS
from pipeline.report.curves import Curve, held_until, thinned
from pipeline.report.evaluations import Scores, archived_evaluations, logged_evaluations
from pipeline.report.faults import Fault, abridged, read_faults
from pipeline.report.logs import Starts, Table, read_episodes, read_metrics
from pipeline.report.settings import read_settings, value_of
from pipeline.report.status import current_summary, status_without_summary
from pipeline.runs.bottleneck import STAGES
from pipeline.runs.episodes import WINDOW
from pipeline.runs.folder import RunFolder

BUSY = [f"{stage}_busy" for stage in STAGES]
_SPEEDS = ["steps_per_second", "policy_lag", *BUSY]
_LEARNER_METRICS = {chart.metric for chart in LEARNER_CHARTS}
_POINTS_OF_A_METRIC = 80  # their charts are narrow, and one second's value is noisy
_SHORTEST_INTERVAL = 0.25  # seconds; a start's last interval may be shorter, and its speeds are then noise
T = TypeVar("T")


@dataclass
class Run:
    """What the page shows of one run."""

    name: str
    path: Path
    environment: str
    settings: dict[str, str]  # by dotted key, as JSON
    status: str = ""
    reason: str = ""
    steps: int = 0
    seconds: float = 0.0
    episodes: int = 0
    restarts: int = 0
    resumed_at: list[int] = field(default_factory=list)  # steps
    stats: dict[str, float] = field(default_factory=dict)  # one number each, for the tables
    curves: dict[tuple[str, str], Curve] = field(default_factory=dict)  # by metric and axis; none is empty
    faults: list[Fault] = field(default_factory=list)
    pools: dict[str, list[ratings.Standing]] = field(default_factory=dict)  # by the side of their opponents
    notes: list[str] = field(default_factory=list)  # what was left out, and why
    role: str = ""  # set if this is one role's part of a run
    roles: list["Run"] = field(default_factory=list)  # a run that has these parts has no statistics or curves itself

    @property
    def task(self) -> str:
        """The name of what its returns measure. Only returns of one task have a common scale."""
        return f"{self.environment} ({self.role})" if self.role else self.environment

    def stat(self, name: str) -> float:
        """Return one of the run's statistics, or NaN if it lacks that one."""
        return self.stats.get(name, math.nan)


class Logs(NamedTuple):
    """The settings and the episodes of a run, which every kind of output needs."""

    folder: RunFolder
    starts: Starts
    settings: dict[str, str]
    episodes: Table

    @classmethod
    def read(cls, path: Path) -> Self:
        folder = RunFolder(path)
        folder.require_known_format()
        starts = Starts.read(folder.log)
        settings = read_settings(folder, starts)
        return cls(folder, starts, settings, read_episodes(folder.episodes, len(value_of(settings, "env.log_keys"))))


def read_run(name: str, path: Path, points: int) -> Run:
    """Read the run folder at `path`. No curve gets more than `points` points."""
    folder, starts, settings, episodes = Logs.read(path)
    metrics = read_metrics(folder.metrics)
    environment = value_of(settings, "env.factory") or value_of(settings, "env.id") or starts.environment
    run = Run(name, path, str(environment or "Unnamed environment"), settings)
    run.faults = _unless_damaged(run, read_faults, folder.crashes) or []
    for side, index in ratings.pool_indexes(folder.path).items():
        if standings := _unless_damaged(run, ratings.read_standings, index):
            run.pools[side] = standings
    for table, file in ((metrics, folder.metrics), (episodes, folder.episodes)):
        if table.damaged:
            run.notes.append(f"{table.damaged:,} damaged row(s) of {file.name} are left out.")
    _add_progress(run, folder, starts, metrics, episodes)
    run.roles = [_read_role(run, role, metrics, episodes, points) for role in roles.role_names(metrics, episodes)]
    if run.roles:
        run.stats.clear()  # the summary's return is only the first role's
    else:
        _add_evaluations(run, _unless_damaged(run, archived_evaluations, folder.evaluations) or {}, metrics, points)
        _add_training(run, metrics, episodes, points)
    return run


def _read_role(run: Run, role: str, metrics: Table, episodes: Table, points: int) -> Run:
    """Return the part of a run that belongs to one role, as a run of its own."""
    selfplay = [key for key in metrics.columns if key.startswith(ratings.METRIC_PREFIX)]
    own_side = [key for key in selfplay if ratings.side_of(key) == role]  # a team's name is not a role's
    metrics = roles.metrics_of(role, metrics, [*_SPEEDS, *(own_side or selfplay)])
    episodes = roles.episodes_of(role, episodes)
    part = replace(run, role=role, episodes=len(episodes["steps"]), stats={}, curves={}, notes=[*run.notes])
    part.pools = {side: standings for side, standings in run.pools.items() if side != role}  # those that it plays
    _add_evaluations(part, {}, metrics, points)  # the archive does not tell roles apart
    _add_training(part, metrics, episodes, points)
    return part


def _add_training(run: Run, metrics: Table, episodes: Table, points: int) -> None:
    _add_episodes(run, episodes, points)
    few_points = min(points, _POINTS_OF_A_METRIC)
    _add_speeds(run, metrics, few_points)
    for key in metrics.columns:
        if key in _LEARNER_METRICS or key.startswith(("info/", ratings.METRIC_PREFIX)):
            run.curves[key, "steps"] = thinned(metrics["steps"], metrics[key], few_points)
    run.curves = {key: curve for key, curve in run.curves.items() if len(curve.x) > 0}


def _unless_damaged(run: Run, read: Callable[[Path], T], path: Path) -> T | None:
    """Return `read(path)`. If that fails, add a note to the run and return None."""
    try:
        return read(path)
    except Exception as error:  # whatever is wrong with that file, the run's curves are still worth showing
        run.notes.append(f"{path.name} is left out: {type(error).__name__}: {error}")
        return None


def _add_progress(run: Run, folder: RunFolder, starts: Starts, metrics: Table, episodes: Table) -> None:
    summary = current_summary(folder, metrics, starts)
    if summary is not None:
        run.status = str(summary.status)
        run.reason = abridged(summary.reason)
        run.steps = int(summary.steps)
        run.seconds = float(summary.seconds)
        run.episodes = int(summary.episodes)
        run.restarts = int(summary.restarts)
        if summary.mean_return is not None and math.isfinite(summary.mean_return):
            run.stats["return"] = summary.mean_return
    else:
        run.status, run.reason = status_without_summary(folder)
        run.steps = int(max(metrics.last("steps"), episodes.last("steps")))
        run.seconds = max(metrics.last("seconds"), episodes.last("seconds"))
        run.episodes = len(episodes["steps"])
        run.restarts = len(run.faults)
    run.resumed_at = [steps for steps in starts.resumed_at if steps <= run.steps]


def _add_episodes(run: Run, episodes: Table, points: int) -> None:
    returns = episodes["return"][np.isfinite(episodes["return"])]
    if len(returns) > 0:
        run.stats.setdefault("return", float(returns[-WINDOW:].mean()))
    lost = len(episodes["return"]) - len(returns)
    if lost > 0:
        run.notes.append(f"{lost:,} episode(s) whose return is not finite are left out.")
    ends = {"steps": run.steps, "seconds": run.seconds}
    for metric, axis in (("return", "steps"), ("return", "seconds"), ("length", "steps")):
        run.curves[metric, axis] = held_until(thinned(episodes[axis], episodes[metric], points, WINDOW), ends[axis])


def _add_speeds(run: Run, metrics: Table, points: int) -> None:
    if run.seconds:  # the summary's own speed is only the last start's
        run.stats["steps_per_second"] = run.steps / run.seconds
    rows = np.flatnonzero(np.isfinite(metrics["steps_per_second"]))  # the other rows hold evaluations
    lengths = np.diff(metrics["seconds"][rows], prepend=0)
    drawn = rows[lengths >= min(_SHORTEST_INTERVAL, lengths.max(initial=0))]
    for key in _SPEEDS:
        values = metrics[key][rows]
        known = np.isfinite(values) & (lengths > 0)
        if known.any():
            run.stats.setdefault(key, float(np.average(values[known], weights=lengths[known])))
        run.curves[key, "seconds"] = thinned(metrics["seconds"][drawn], metrics[key][drawn], points)


def _add_evaluations(run: Run, archived: Scores, metrics: Table, points: int) -> None:
    for name, logged in logged_evaluations(metrics).items():
        scores = {steps: score for steps, score in archived.get(name, {}).items() if steps <= run.steps} | logged
        pairs = sorted((steps, score) for steps, score in scores.items() if math.isfinite(score))
        if pairs:
            steps, means = np.array(pairs).T
            run.curves[name, "steps"] = thinned(steps, means, points)
            run.stats |= {name: float(means[-1]), f"best {name}": float(means.max())}
