"""One run folder, reduced to the statistics and the short curves that the page shows."""

import json
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from omegaconf import OmegaConf

from pipeline.config.changes import leaves
from pipeline.config.schema import MAX_EPISODE_STEPS, Config
from pipeline.report import ratings
from pipeline.report.curves import Curve, held_until, thinned
from pipeline.report.evaluations import archived_evaluations, logged_evaluations
from pipeline.report.faults import Fault, abridged, read_faults
from pipeline.report.logs import Starts, Table, read_episodes, read_metrics
from pipeline.report.status import current_summary, status_without_summary
from pipeline.runs.bottleneck import STAGES
from pipeline.runs.episodes import WINDOW
from pipeline.runs.folder import RunFolder

BUSY = [f"{stage}_busy" for stage in STAGES]
_SPEEDS = ["steps_per_second", "policy_lag", *BUSY]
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
    standings: list[ratings.Standing] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what was left out, and why

    def stat(self, name: str) -> float:
        """Return one of the run's statistics, or NaN if it lacks that one."""
        return self.stats.get(name, math.nan)


def read_run(name: str, path: Path, points: int) -> Run:
    """Read the run folder at `path`. No curve gets more than `points` points."""
    folder = RunFolder(path)
    folder.require_known_format()
    starts = Starts.read(folder.log)
    metrics = read_metrics(folder.metrics)
    episodes = read_episodes(folder.episodes)
    settings = _read_settings(folder, starts)
    run = Run(name, path, _environment_name(settings, starts), settings)
    run.faults = _unless_damaged(run, read_faults, folder.crashes) or []
    run.standings = _unless_damaged(run, ratings.read_standings, folder.path / ratings.POOL_INDEX) or []
    for table, file in ((metrics, folder.metrics), (episodes, folder.episodes)):
        if table.damaged:
            run.notes.append(f"{table.damaged:,} damaged row(s) of {file.name} are left out.")
    _add_progress(run, folder, starts, metrics, episodes)
    _add_episodes(run, episodes, points)
    few_points = min(points, _POINTS_OF_A_METRIC)
    _add_speeds(run, metrics, few_points)
    _add_evaluations(run, folder, metrics, points)
    for key in metrics.columns:
        if key in ("entropy", "value_loss", "approx_kl") or key.startswith(("info/", ratings.METRIC_PREFIX)):
            run.curves[key, "steps"] = thinned(metrics["steps"], metrics[key], few_points)
    run.curves = {key: curve for key, curve in run.curves.items() if len(curve.x) > 0}
    return run


def _environment_name(settings: dict[str, str], starts: Starts) -> str:
    factory = json.loads(settings.get("env.factory", "null"))
    env_id = json.loads(settings.get("env.id", "null"))
    return str(factory or env_id or starts.environment or "Unnamed environment")


def _read_settings(folder: RunFolder, starts: Starts) -> dict[str, str]:
    """Return the run's settings by dotted key, with the default of each setting that is newer than the run.

    They are not checked against the schema, so that a run of any release can be read.
    """
    stored: Any = OmegaConf.to_container(OmegaConf.load(folder.config), resolve=False)
    for name, default in asdict(Config()).items():
        section = stored.setdefault(name, default)
        if isinstance(section, dict) and isinstance(default, dict):
            stored[name] = default | section
    settings = dict(leaves(stored))
    if "callbacks.eval.args.n_eval_episodes" in settings:  # callbacks are not in the schema
        settings.setdefault("callbacks.eval.args.max_steps", str(MAX_EPISODE_STEPS))
    # A path into the run's own folder is not a difference between two runs.
    for run_path in sorted({str(folder.path), *starts.folders}, key=len, reverse=True):
        written = json.dumps(run_path, ensure_ascii=False)[1:-1]
        for end in '/"':
            settings = {key: text.replace(written + end, "RUN" + end) for key, text in settings.items()}
    return settings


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


def _add_evaluations(run: Run, folder: RunFolder, metrics: Table, points: int) -> None:
    archived = _unless_damaged(run, archived_evaluations, folder.evaluations) or {}
    for name, logged in logged_evaluations(metrics).items():
        scores = {steps: score for steps, score in archived.get(name, {}).items() if steps <= run.steps} | logged
        pairs = sorted((steps, score) for steps, score in scores.items() if math.isfinite(score))
        if pairs:
            steps, means = np.array(pairs).T
            run.curves[name, "steps"] = thinned(steps, means, points)
            run.stats |= {name: float(means[-1]), f"best {name}": float(means.max())}
