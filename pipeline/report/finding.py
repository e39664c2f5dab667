"""Finding the run folders under the paths that were given, and naming them."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pipeline.errors import ConfigError
from pipeline.report import population, ratings

# Other tools write files of these names too, so it takes two to make a run.
_RUN_FILES = {"config.yaml", "versions.json", "metrics.jsonl", "episodes.csv", "summary.json"}
_RUN_SUBFOLDERS = {"checkpoints", "crashes", "tensorboard", "trajectories", "wandb", ratings.FOLDER}


def find_runs(paths: Sequence[Path]) -> dict[str, Path]:
    """Return each run's folder once, named by its path from the folder that holds them all."""
    found: dict[Path, Path] = {}
    for given in paths:
        path = Path(os.path.normpath(given.expanduser().absolute()))
        if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises without permission)
            problem = "is not a folder" if os.path.lexists(path) else "does not exist"
            raise ConfigError(f"{given} {problem}. Give the folder of a run or of a sweep.")
        runs = list(_runs_under(path))
        if not runs:
            raise ConfigError(
                f"There is no run under {given}. Give a folder that holds config.yaml and metrics.jsonl, "
                "or one above it."
            )
        for run in runs:
            found.setdefault(run.resolve(), run)
    for copy in population.copies_among(found):
        del found[copy]
    top = os.path.commonpath([run.parent for run in found.values()])
    return _without_shared_overrides({str(run.relative_to(top)): run for run in found.values()})


def _without_shared_overrides(runs: dict[str, Path]) -> dict[str, Path]:
    """Drop from the runs' names the overrides that they all have, unless a name would be empty or ambiguous."""
    parts = [re.split("[,/]", name) for name in runs]
    shared = {part for part in set(parts[0]).intersection(*parts) if "=" in part}
    renamed = {}
    for name, run in runs.items():
        folders = [",".join(part for part in folder.split(",") if part not in shared) for folder in name.split("/")]
        if "" in folders:
            return runs
        renamed["/".join(folders)] = run
    return renamed if len(renamed) == len(runs) else runs


def _runs_under(top: Path) -> Iterator[Path]:
    """Yield the run folders under `top`. Links are followed, since users gather runs for a comparison with them."""
    seen: set[Path] = set()
    errors: list[OSError] = []
    for name, subfolders, files in os.walk(top, onerror=errors.append, followlinks=True):
        real = Path(name).resolve()
        if real in seen:
            subfolders.clear()
            continue
        seen.add(real)
        is_run = len(_RUN_FILES.intersection(files)) >= 2
        if is_run:
            yield Path(name)
        subfolders[:] = sorted(
            each for each in subfolders if not each.startswith(".") and not (is_run and each in _RUN_SUBFOLDERS)
        )
    # A folder that cannot be opened may be a run, so the page lists them as unreadable.
    yield from (Path(error.filename) for error in errors if isinstance(error, PermissionError))
