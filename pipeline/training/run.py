"""One run, from claiming its folder to its summary. Whatever ends it, it saves and cleans up."""

import gc
import logging
import signal
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import cloudpickle

from pipeline.callbacks.state import settings_of
from pipeline.errors import ConfigError, PipelineError, WorkerError
from pipeline.files import write_atomically
from pipeline.ranks.collective import Collective
from pipeline.runs.folder import RunFolder
from pipeline.runs.logs import logging_to, logging_to_console
from pipeline.runs.summary import Result
from pipeline.training.joining import join_team
from pipeline.training.plan import Plan
from pipeline.training.signals import Interrupted, StopSignals
from pipeline.training.startup import start_pipeline

if TYPE_CHECKING:
    from pipeline.runs.checkpoints import Checkpoint

log = logging.getLogger(__name__)


def run(plan: Plan, run_dir: Path, keep_source: bool = False) -> tuple[Result, signal.Signals | None]:
    """Gives the result and the signal that interrupted it, if one did. A failure is raised, after the summary.

    `keep_source` is for an environment that the configuration alone would not rebuild.
    """
    if not plan.config.topology.inline:
        gc.collect()  # an earlier job's callbacks and agent form a cycle, which keeps its shared memory mapped
    folder = RunFolder(run_dir)
    with StopSignals() as signals, logging_to_console(), ExitStack() as stack:
        try:
            team, path = join_team(plan, folder.path, signals, stack)
            folder = RunFolder(path)
            result = (
                _follow(plan, team, folder, signals) if team.rank else _lead(plan, team, folder, signals, keep_source)
            )
        except Interrupted as interruption:  # on a rank that has nothing to write, or before the folder was ours
            result = Result(folder.path, status="interrupted", reason=interruption.number.name)
    # The signal may have come to another rank.
    return result, signal.Signals[result.reason] if result.status == "interrupted" else signals.received


def _lead(plan: Plan, team: Collective, folder: RunFolder, signals: StopSignals, keep_source: bool) -> Result:
    started = time.monotonic()
    if not folder.trained_checkpoints():
        _ = plan.initial  # so that a bad one is refused before anything is made
    with folder.locked(), logging_to(folder.log), ExitStack() as last_of_all:
        result, resumed = _open(plan, folder) if folder.trained_checkpoints() else (Result(folder.path), None)
        team.gather((result, resumed))
        if result.status != "failed":
            message = "Nothing to do: the run in %s has ended (%s). Raise its budget to go on."
            log.info(message, folder.path, result.reason, extra={"console_only": True})
            return result
        # A resume may yet be refused for its environment, and must leave the folder as it was until then.
        if is_ours := resumed is None:
            _take_over(plan, folder, None, keep_source)
        try:
            with ExitStack() as stack:
                log.info("Starting %s in %s", plan.recipe.name, folder.path)
                parts = start_pipeline(plan, team, folder, resumed, signals, stack)
                if not is_ours:
                    _take_over(plan, folder, resumed, keep_source)
                    is_ours = True
                result.startup_seconds = time.monotonic() - started

                from pipeline.training.rank_sync import Leader
                from pipeline.training.trainer import Trainer

                leader = Leader(team, parts)
                last_of_all.callback(leader.dismiss, result)
                trainer = Trainer(plan, parts, leader, folder, resumed.progress if resumed else {}, stack)
                try:
                    result.status, result.reason = trainer.train()
                finally:
                    with signals.uninterrupted():
                        trainer.finish(result)
        except Interrupted as interruption:
            result.status, result.reason = "interrupted", interruption.number.name
        except BaseException as error:
            short = isinstance(error, PipelineError)
            result.status, result.reason = "failed", str(error) if short else f"{type(error).__name__}: {error}"
            log.error("Failed: %s", result.reason, exc_info=not short, extra={"file_only": True})
            raise
        finally:
            if is_ours or not isinstance(sys.exception(), ConfigError):
                _conclude(result)
    return result


def _open(plan: Plan, folder: RunFolder) -> "tuple[Result, Checkpoint | None]":
    """The run so far, whose status is `failed` unless it is over; and the checkpoint to go on from."""
    from pipeline.runs import resume  # brings in torch

    if (checkpoint := resume.find_resumable(folder, plan.config, plan.volatile)) is None:
        return Result(folder.path), None
    if ending := resume.ending_of(checkpoint, plan.config, settings_of(plan.callbacks)):
        return resume.finished_result(folder, checkpoint, ending), None
    log.info("Resuming from the checkpoint at %s steps", f"{checkpoint.progress['steps']:,}")
    return resume.result_at(folder, checkpoint), checkpoint


def _follow(plan: Plan, team: Collective, folder: RunFolder, signals: StopSignals) -> Result:
    from pipeline.training.rank_sync import follow

    result, resumed = team.gather((Result(folder.path), None))[0]
    if result.status == "failed":  # so far
        with ExitStack() as stack:
            result = follow(team, start_pipeline(plan, team, folder, resumed, signals, stack))
    if result.status == "failed":
        raise WorkerError(f"Rank 0 has ended the run: {result.reason}")
    return result


def _take_over(plan: Plan, folder: RunFolder, resumed: "Checkpoint | None", keep_source: bool) -> None:
    folder.begin(plan.config, resuming=resumed is not None)
    if resumed:
        from pipeline.runs.resume import cut_logs

        cut_logs(folder, resumed)
    if keep_source:
        _keep_source(plan, folder)


def _keep_source(plan: Plan, folder: RunFolder) -> None:
    try:
        pickled = cloudpickle.dumps(plan.recipe.source)
    except Exception as error:  # an inline run needs no pickle
        log.warning("The factory cannot be pickled (%s), so `pipeline eval` will need env.factory=...", error)
    else:
        write_atomically(folder.environment, pickled)


def _conclude(result: Result) -> None:
    try:
        result.write()
    except OSError as error:
        log.warning("summary.json was not written: %s.", error.strerror)
    if result.status != "failed":
        score = "no episode ended" if result.mean_return is None else f"mean return {result.mean_return:,.2f}"
        log.info(
            f"{result.status.capitalize()} ({result.reason}): {result.steps:,} steps in {result.seconds:,.1f} s, "
            f"{result.steps_per_second:,.0f} steps/s, {score}"
        )
    log.info("Results are in %s", result.run_dir)
