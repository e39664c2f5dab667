"""Going on with a run: from which checkpoint, with which changes, and whether there is anything left to do."""

import logging
import statistics
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.config.changes import MAY_CHANGE_ON_RESUME, can_be_allowed, changes, is_under
from pipeline.config.schema import Config
from pipeline.errors import ConfigError
from pipeline.files import set_aside
from pipeline.runs.checkpoint_file import DamagedCheckpoint
from pipeline.runs.checkpoints import Checkpoint, load_checkpoint, weights_sha256
from pipeline.runs.cutting import cut_logs
from pipeline.runs.episodes import WINDOW, Tally
from pipeline.runs.folder import RunFolder
from pipeline.runs.summary import Result

log = logging.getLogger(__name__)


class Ending(NamedTuple):
    """How a run has ended without a signal or a failure."""

    status: str  # finished or stopped
    reason: str


def find_resumable(
    folder: RunFolder, config: Config, volatile: Collection[str], will_do: Callable[[Checkpoint, str], bool]
) -> Checkpoint | None:
    """Return the newest sound checkpoint that `will_do`, given its file's name, or None to start from nothing.

    A refusal leaves the folder as it was.
    """
    damaged: dict[Path, DamagedCheckpoint] = {}
    found = None
    has_sound = False
    for path in folder.trained_checkpoints():
        try:
            checkpoint = load_checkpoint(path)
        except DamagedCheckpoint as error:
            damaged[path] = error
            continue
        has_sound = True
        _refuse_changes(folder, checkpoint.config, config, volatile)
        if not checkpoint.is_only_a_policy and will_do(checkpoint, path.name):
            found = checkpoint
            break
    if damaged and not has_sound:
        raise ConfigError(
            f"{next(iter(damaged.values())).problem}, and so is any other checkpoint of that run. "
            "Restore one from a backup, or choose another hydra.run.dir."
        )
    for path, damage in damaged.items():
        log.warning("%s. It is set aside, and an earlier checkpoint is used.", damage.problem)
        renamed = path.with_name(f"{path.name}.damaged")
        set_aside(renamed)  # an earlier start's
        path.rename(renamed)
    return found


def _refuse_changes(folder: RunFolder, before: Config, now: Config, volatile: Collection[str]) -> None:
    changed = changes(before, now, ignoring={*MAY_CHANGE_ON_RESUME, *volatile})
    fixed = [key for key in changed if not can_be_allowed(key, now)]
    refused = [key for key in changed if key in fixed or not is_under(key, now.allow_changes)]
    if refused:
        listed = "".join(f"\n  {key}: {changed[key][0]} then, {changed[key][1]} now" for key in refused)
        otherwise = f"To go on with the new values, add 'allow_changes=[{','.join(changed)}]'."
        if fixed:
            otherwise = f"Not even allow_changes lets this run change {', '.join(fixed)}."
        raise ConfigError(
            f"{folder.path} holds a run with other settings:{listed}\nTo resume it, put them back: only "
            f"{', '.join(sorted(MAY_CHANGE_ON_RESUME))} may change. {otherwise} For a new run, choose another "
            "hydra.run.dir (in Python, run_dir), with init_from=THIS_FOLDER to start from its weights."
        )


def goal_met(config: Config, steps: int, recent_returns: Collection[float]) -> Ending | None:
    """Return the ending of a run that has reached its target or its steps."""
    target = config.target_return
    if target is not None and len(recent_returns) >= WINDOW and statistics.fmean(recent_returns) >= target:
        return Ending("stopped", f"target_return={target:g} was reached")
    if config.total_steps and steps >= config.total_steps:
        return Ending("finished", f"total_steps={config.total_steps} was reached")
    return None


def time_is_up(config: Config, seconds: float) -> Ending | None:
    if config.max_seconds and seconds >= config.max_seconds:
        return Ending("finished", f"max_seconds={config.max_seconds:g} was reached")
    return None


def ending_of(checkpoint: Checkpoint, config: Config, callbacks: Mapping[str, Any]) -> Ending | None:
    """Return how the run has ended, or None if `config` asks for more. `callbacks` are their settings, by key."""
    progress = checkpoint.progress
    ending = goal_met(config, progress["steps"], progress["recent_returns"])
    ending = ending or time_is_up(config, progress["seconds"])
    if ending:
        return ending
    stop = progress.get("stopped_by")
    if stop and callbacks.get(stop["key"]) == stop["settings"] and not any(_raised_budgets(checkpoint.config, config)):
        return Ending("stopped", stop["reason"])
    return None


def _raised_budgets(before: Config, now: Config) -> Iterator[bool]:
    for budget in ("total_steps", "max_seconds"):
        old = getattr(before, budget)
        new = getattr(now, budget)
        yield old is not None and (new is None or new > old)


def result_at(folder: RunFolder, checkpoint: Checkpoint) -> Result:
    progress = checkpoint.progress
    returns = progress["recent_returns"]
    result = Result(
        folder.path,
        steps=progress["steps"],
        episodes=progress["episodes"],
        seconds=progress["seconds"],
        mean_return=statistics.fmean(returns) if returns else None,
        restarts=progress.get("restarts", 0),
        weights_sha256=weights_sha256(checkpoint.model),
    )
    result.roles = {role: Tally(**stored).summary() for role, stored in progress.get("roles", {}).items()} or None
    return result


def finished_result(folder: RunFolder, checkpoint: Checkpoint, ending: Ending) -> Result:
    """Return the summary on disk, or write one if the run was killed before it wrote that of this ending."""
    result = result_at(folder, checkpoint)
    result.status, result.reason = ending
    stored = Result.read(folder)
    if stored and stored.status in ("finished", "stopped") and stored.weights_sha256 == result.weights_sha256:
        return stored
    cut_logs(folder, checkpoint)
    with folder.writing():
        set_aside(folder.summary)
        result.write()
    return result
