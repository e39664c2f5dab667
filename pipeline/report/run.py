"""One run folder, reduced to the figures and the short curves that the page shows."""

import json
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from omegaconf import OmegaConf

from pipeline.config.changes import leaves
from pipeline.config.schema import Config
from pipeline.errors import ConfigError
from pipeline.report import extras
from pipeline.report.curves import Curve, held_until, thinned
from pipeline.report.logs import Starts, Table, read_episodes, read_metrics
from pipeline.report.status import current_summary, status_without_summary
from pipeline.runs.bottleneck import STAGES
from pipeline.runs.episodes import WINDOW
from pipeline.runs.folder import FOLDER_FORMAT, RunFolder
from pipeline.selfplay.players import Player

BUSY = [f"{stage}_busy" for stage in STAGES]
_SPEEDS = ["steps_per_second", "policy_lag", *BUSY]
_POINTS_OF_A_METRIC = 80  # their charts are narrow, and one second's figure is noisy
_SLIVER_SECONDS = 0.25  # a start's last interval may be this short, and its speeds are then noise
T = TypeVar("T")


@dataclass
class Run:
    """A figure that the run lacks is NaN."""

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
    figures: dict[str, float] = field(default_factory=dict)  # one number each, for the tables
    curves: dict[tuple[str, str], Curve] = field(default_factory=dict)  # by figure and axis; none is empty
    faults: list[extras.Fault] = field(default_factory=list)
    players: list[Player] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # on what was left out

    def figure(self, name: str) -> float:
        return self.figures.get(name, math.nan)


def read_run(name: str, path: Path, points: int) -> Run:
    """`points` is the most that a curve may have."""
    folder = RunFolder(path)
    _require_known_format(folder.versions)
    starts, metrics, episodes = Starts.read(folder.log), read_metrics(folder.metrics), read_episodes(folder.episodes)
    settings = _read_settings(folder, starts)
    named = (json.loads(settings.get(key, "null")) for key in ("env.factory", "env.id"))
    run = Run(name, path, str(next(filter(None, named), starts.environment or "Unnamed environment")), settings)
    run.faults = _unless_damaged(run, extras.read_faults, folder.crashes) or []
    run.players = _unless_damaged(run, extras.read_players, folder.path / "selfplay" / "pool.json") or []
    for table, file in ((metrics, folder.metrics), (episodes, folder.episodes)):
        if table.damaged:
            run.notes.append(f"{table.damaged:,} damaged row(s) of {file.name} are left out.")
    _add_progress(run, folder, starts, metrics, episodes)
    _add_episodes(run, episodes, points)
    few_points = min(points, _POINTS_OF_A_METRIC)
    _add_speeds(run, metrics, few_points)
    _add_evaluations(run, folder, metrics, points)
    for key in metrics.columns:
        if key in ("entropy", "value_loss", "approx_kl") or key.startswith(("info/", "Selfplay/")):
            run.curves[key, "steps"] = thinned(metrics["steps"], metrics[key], few_points)
    run.curves = {key: curve for key, curve in run.curves.items() if len(curve.x)}
    return run


def _require_known_format(versions: Path) -> None:
    if versions.exists() and (version := json.loads(versions.read_bytes())["format"]) > FOLDER_FORMAT:
        raise ConfigError(f"It has format {version}, and this release reads up to {FOLDER_FORMAT}. Upgrade rl-pipeline")


def _read_settings(folder: RunFolder, starts: Starts) -> dict[str, str]:
    """Not checked by the schema, so that a run of any release is read. A setting newer than the run has its default."""
    stored: Any = OmegaConf.to_container(OmegaConf.load(folder.config), resolve=False)
    for name, default in asdict(Config()).items():
        if isinstance(section := stored.setdefault(name, default), dict) and isinstance(default, dict):
            stored[name] = default | section
    settings = dict(leaves(stored))
    # A path into the run's own folder is not a difference between two runs.
    for own in sorted({str(folder.path), *starts.folders}, key=len, reverse=True):
        written = json.dumps(own, ensure_ascii=False)[1:-1]
        for end in '/"':
            settings = {key: text.replace(written + end, "RUN" + end) for key, text in settings.items()}
    return settings


def _unless_damaged(run: Run, read: Callable[[Path], T], path: Path) -> T | None:
    try:
        return read(path)
    except Exception as error:  # whatever is wrong with that file, the run's curves are still worth showing
        run.notes.append(f"{path.name} is left out: {type(error).__name__}: {error}")
        return None


def _add_progress(run: Run, folder: RunFolder, starts: Starts, metrics: Table, episodes: Table) -> None:
    if summary := current_summary(folder, metrics, starts):
        run.status, run.reason = str(summary.status), extras.abridged(summary.reason)
        run.steps, run.seconds, run.episodes = int(summary.steps), float(summary.seconds), int(summary.episodes)
        run.restarts = int(summary.restarts)
        if summary.mean_return is not None and math.isfinite(summary.mean_return):
            run.figures["return"] = summary.mean_return
    else:
        run.status, run.reason = status_without_summary(folder)
        run.steps = int(max(metrics.last("steps"), episodes.last("steps")))
        run.seconds = max(metrics.last("seconds"), episodes.last("seconds"))
        run.episodes, run.restarts = len(episodes["steps"]), len(run.faults)
    run.resumed_at = [steps for steps in starts.resumed_at if steps <= run.steps]


def _add_episodes(run: Run, episodes: Table, points: int) -> None:
    returns = episodes["return"][np.isfinite(episodes["return"])]
    if len(returns):
        run.figures.setdefault("return", float(returns[-WINDOW:].mean()))
    if lost := len(episodes["return"]) - len(returns):
        run.notes.append(f"{lost:,} episode(s) whose return is not finite are left out.")
    ends = {"steps": run.steps, "seconds": run.seconds}
    for figure, axis in (("return", "steps"), ("return", "seconds"), ("length", "steps")):
        run.curves[figure, axis] = held_until(thinned(episodes[axis], episodes[figure], points, WINDOW), ends[axis])


def _add_speeds(run: Run, metrics: Table, points: int) -> None:
    if run.seconds:  # the summary's own figure is only the last start's
        run.figures["steps_per_second"] = run.steps / run.seconds
    rows = np.flatnonzero(np.isfinite(metrics["steps_per_second"]))  # the others are evaluations'
    lengths = np.diff(metrics["seconds"][rows], prepend=0)
    drawn = rows[lengths >= min(_SLIVER_SECONDS, lengths.max(initial=0))]
    for key in _SPEEDS:
        values = metrics[key][rows]
        if (known := np.isfinite(values) & (lengths > 0)).any():
            run.figures.setdefault(key, float(np.average(values[known], weights=lengths[known])))
        run.curves[key, "seconds"] = thinned(metrics["seconds"][drawn], metrics[key][drawn], points)


def _add_evaluations(run: Run, folder: RunFolder, metrics: Table, points: int) -> None:
    archived = _unless_damaged(run, extras.archived_evaluations, folder.path / "evaluations.npz") or {}
    for name, logged in extras.logged_evaluations(metrics).items():
        scores = {steps: score for steps, score in archived.get(name, {}).items() if steps <= run.steps} | logged
        if pairs := sorted(pair for pair in scores.items() if math.isfinite(pair[1])):
            steps, means = np.array(pairs).T
            run.curves[name, "steps"] = thinned(steps, means, points)
            run.figures |= {name: float(means[-1]), f"best {name}": float(means.max())}
