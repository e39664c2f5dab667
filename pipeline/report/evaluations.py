"""Reading a run's evaluation scores, from evaluations.npz and from its metrics."""

from pathlib import Path

import numpy as np

from pipeline.report.logs import Table

Scores = dict[str, dict[float, float]]  # by metric, and then by the step whose weights were scored

_ARCHIVE_KEYS = {"Eval/episode_reward": "results", "Eval/success_rate": "successes"}  # by metric


def archived_evaluations(path: Path) -> Scores:
    """Return the scores in evaluations.npz, which after a resume keeps those that came too late for the metrics."""
    if not path.exists():
        return {}
    with np.load(path) as file:
        return {
            metric: dict(zip(file["timesteps"].tolist(), _row_means(file[key]), strict=True))
            for metric, key in _ARCHIVE_KEYS.items()
            if key in file and len(file["timesteps"]) > 0
        }


def logged_evaluations(metrics: Table) -> Scores:
    """Return the scores in the metrics, which are there even if `log_path` has sent the archive elsewhere."""
    steps = metrics["Eval/steps"]
    scores = {}
    for metric in _ARCHIVE_KEYS:
        rows = np.isfinite(steps) & np.isfinite(metrics[metric])
        scores[metric] = dict(zip(steps[rows], metrics[metric][rows], strict=True))
    return scores


def _row_means(table: np.ndarray) -> list[float]:
    """Return the mean of each row, without the NaN that pads short rows."""
    return np.ma.masked_invalid(table.astype(float)).mean(axis=1).filled(np.nan).tolist()
