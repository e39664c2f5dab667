"""Finding the run folders under the paths that were given, and naming them."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pipeline.errors import ConfigError

# Other tools write files of these names too, so it takes two to make a run.
_RUN_FILES = {"config.yaml", "versions.json", "metrics.jsonl", "episodes.csv", "summary.json"}
_RUN_SUBFOLDERS = {"checkpoints", "crashes", "selfplay", "tensorboard", "trajectories", "wandb"}


def find_runs(paths: Sequence[Path]) -> dict[str, Path]:
    """Each run once, by its path from the folder that holds them all."""
    found: dict[Path, Path] = {}
    for given in paths:
        path = Path(os.path.normpath(given.expanduser().absolute()))
        if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises where it may not look)
            problem = "is not a folder" if os.path.lexists(path) else "does not exist"
            raise ConfigError(f"{given} {problem}. Give the folder of a run or of a sweep.")
        if not (runs := list(_runs_under(path))):
            raise ConfigError(
                f"There is no run under {given}. Give a folder that holds config.yaml and metrics.jsonl, "
                "or one above it."
            )
        for run in runs:
            found.setdefault(run.resolve(), run)
    top = os.path.commonpath([run.parent for run in found.values()])
    return _without_shared_overrides({str(run.relative_to(top)): run for run in found.values()})


def _without_shared_overrides(runs: dict[str, Path]) -> dict[str, Path]:
    """A sweep names each job by all its overrides, and most of those are the same in every job."""
    parts = [re.split("[,/]", name) for name in runs]
    shared = {part for part in set(parts[0]).intersection(*parts) if "=" in part}
    brief = {
        "/".join(",".join(part for part in folder.split(",") if part not in shared) for folder in name.split("/")): run
        for name, run in runs.items()
    }
    return brief if len(brief) == len(runs) and all(all(name.split("/")) for name in brief) else runs


def _runs_under(top: Path) -> Iterator[Path]:
    """Links are followed, since that is how runs are gathered for a comparison."""
    seen: set[Path] = set()
    locked_out: list[OSError] = []
    for name, subfolders, files in os.walk(top, onerror=locked_out.append, followlinks=True):
        if (real := Path(name).resolve()) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        if is_run := len(_RUN_FILES.intersection(files)) >= 2:
            yield Path(name)
        subfolders[:] = sorted(
            each for each in subfolders if not each.startswith(".") and not (is_run and each in _RUN_SUBFOLDERS)
        )
    # They may be runs, so the page lists them as unreadable.
    yield from (Path(error.filename) for error in locked_out if isinstance(error, PermissionError))
