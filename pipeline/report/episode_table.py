"""`pipeline.load_runs`: the episodes of many runs as one pandas table."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pipeline.errors import ConfigError
from pipeline.imports import require_extra
from pipeline.report.finding import find_runs
from pipeline.report.run import Logs
from pipeline.report.settings import Settings, value_of, varying_keys
from pipeline.report.study import read_runs

if TYPE_CHECKING:
    import pandas


def load_runs(*paths: str | os.PathLike[str]) -> "pandas.DataFrame":
    """Return a table with one row per episode of the runs under `paths`, each a run, a sweep or a folder above them.

    The columns are `run`, `seed`, `steps`, `seconds`, `return` and `length`; `role`, if a run has several roles; and
    each setting that differs between the runs, under its dotted name. A run that cannot be read gets a warning.
    """
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise ConfigError('load_runs takes one or more folders, as in load_runs("sweeps/lr") or load_runs(*folders).')
    require_extra("paper", "pandas", "load_runs")
    import pandas

    runs, unreadable = read_runs(find_runs(list(map(Path, paths))), lambda _, path: Logs.read(path))
    for name, why in unreadable.items():
        warnings.warn(f"{name} cannot be read, and is left out. {why}", stacklevel=2)
    for name, run in runs.items():
        if run.episodes.damaged:
            warnings.warn(
                f"{name}: {run.episodes.damaged:,} damaged row(s) of episodes.csv are left out.", stacklevel=2
            )

    settings = [run.settings for run in runs.values()]
    episodes = [run.episodes for run in runs.values()]
    by_run = pandas.DataFrame({"run": list(runs), "seed": [value_of(each, "seed") for each in settings]})
    differing = pandas.DataFrame(_differing(settings), index=by_run.index)
    run_of_row = by_run.index.repeat([len(each["steps"]) for each in episodes])
    table = by_run.loc[run_of_row].reset_index(drop=True)
    for column, kind in {"steps": int, "seconds": float, "return": float, "length": int}.items():
        table[column] = np.concatenate([each[column] for each in episodes]).astype(kind)
    if any("role" in each.columns for each in episodes):
        table["role"] = np.concatenate([each["role"] for each in episodes]).tolist()
    return table.join(differing.loc[run_of_row].reset_index(drop=True))


def _differing(runs: Sequence[Settings]) -> dict[str, list[Any]]:
    """Return each run's value of each setting that varies. A list stays text, so that rows can be grouped by it."""
    columns = {}
    for key in varying_keys(runs):
        stored = [settings.get(key, "null") for settings in runs]
        if key != "seed" and len(set(stored)) > 1:  # null in one run and absent in another is no difference here
            columns[key] = [each[key] if each.get(key, "").startswith("[") else value_of(each, key) for each in runs]
    return columns
