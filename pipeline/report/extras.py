"""What only some runs have: evaluations, workers' faults and a pool of opponents."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.report.logs import Table
from pipeline.selfplay.players import Opponent, Player
from pipeline.trajectories.crash import CAUSE

_LONGEST_TEXT = 4000
_EVALUATED = {"Eval/episode_reward": "results", "Eval/success_rate": "successes"}  # in the metrics; in the archive


class Fault(NamedTuple):
    name: str  # such as 0003_actor1_rank2
    cause: str


def archived_evaluations(path: Path) -> dict[str, dict[float, float]]:
    """By figure and steps. After a resume, the archive keeps scores that came in too late for the metrics."""
    if not path.exists():
        return {}
    with np.load(path) as file:
        return {
            name: dict(zip(file["timesteps"].tolist(), _row_means(file[key]), strict=True))
            for name, key in _EVALUATED.items()
            if key in file and len(file["timesteps"])
        }


def logged_evaluations(metrics: Table) -> dict[str, dict[float, float]]:
    """By figure and steps. These are there even if `log_path` has sent the archive elsewhere."""
    steps = metrics["Eval/steps"]
    rows = {name: np.isfinite(steps) & np.isfinite(metrics[name]) for name in _EVALUATED}
    return {name: dict(zip(steps[own], metrics[name][own], strict=True)) for name, own in rows.items()}


def read_faults(crashes: Path) -> list[Fault]:
    causes = sorted(crashes.glob(f"*/{CAUSE}"))
    return [Fault(path.parent.name, abridged(path.read_text("utf-8", "replace"))) for path in causes]


def read_players(index: Path) -> list[Player]:
    """The learner and the pool's members, the strongest first."""
    if not index.exists() or not (standings := json.loads(index.read_bytes())["standings"]):
        return []
    members = [Opponent(**each) for each in standings["opponents"] if each["left"] is None]
    return sorted([Player(**standings["learner"]), *members], key=lambda player: -player.mu)


def abridged(text: str) -> str:
    """Keeps both ends, since a traceback has its point in the last line."""
    half = _LONGEST_TEXT // 2
    return text.strip() if len(text) <= _LONGEST_TEXT else f"{text[:half]}\n…\n{text[-half:]}".strip()


def _row_means(table: np.ndarray) -> list[float]:
    """Short rows are padded with NaN."""
    return np.ma.masked_invalid(table.astype(float)).mean(axis=1).filled(np.nan).tolist()
