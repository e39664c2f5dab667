"""One run, from claiming its folder to its summary. Whatever ends it, it saves and cleans up."""

import gc
import logging
import signal
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cloudpickle

from pipeline.actor.seating import ProvidesSeating, Seating
from pipeline.callbacks.selection import select_callbacks
from pipeline.callbacks.state import settings_of
from pipeline.config.roles import role_config
from pipeline.config.schema import Config
from pipeline.determinism.mode import DeterministicMode
from pipeline.envs.probe import EnvFacts
from pipeline.envs.recipe import Recipe, Source
from pipeline.errors import ConfigError, EnvError, PipelineError, WorkerError
from pipeline.files import set_aside, write_atomically
from pipeline.models.spec import Extensions
from pipeline.modes.asynchronous import AsynchronousMode
from pipeline.modes.interface import RunMode
from pipeline.processes.streams import tolerant_output
from pipeline.ranks.collective import Collective
from pipeline.runs.claim import REFUSALS, Claim
from pipeline.runs.folder import RunFolder
from pipeline.runs.logs import logging_to, logging_to_console
from pipeline.runs.summary import Result
from pipeline.topology.planning import check_limits
from pipeline.training.initial_weights import TAKEN_FROM_WEIGHTS, InitialWeights, take_normalizers
from pipeline.training.joining import join_ranks
from pipeline.training.learners import build_learner
from pipeline.training.signals import Interrupted, StopSignals
from pipeline.training.startup import share_of_cpus, start_workers
from pipeline.transport.arena import Arena

# Whatever needs torch is imported where it is used. The first workers start before that, and import meanwhile.
if TYPE_CHECKING:
    import torch

    from pipeline.algorithms.interface import Algorithm
    from pipeline.runs.checkpoints import Checkpoint
    from pipeline.training.pipeline import Pipeline

log = logging.getLogger(__name__)


class Run:
    """One start of a run. Building it checks all that can be checked before any process starts."""

    def __init__(
        self,
        config: Config,
        base: Path,  # where relative paths start
        source: Source | None = None,
        callbacks: Any = (),
        volatile: frozenset[str] = frozenset(),  # settings that may differ between two starts of one command
    ) -> None:
        check_limits(config)
        self._config = config
        self._volatile = volatile | {TAKEN_FROM_WEIGHTS} if config.init_from else volatile
        if config.model.images == "auto":  # a resumed run then keeps the rule that it has
            self._volatile |= {"model.images"}
        self.recipe = Recipe.from_config(config.env, source)
        self.callbacks = select_callbacks(config, self.recipe, callbacks)
        if any(name and name.startswith("cuda") for name in (config.device, config.topology.predictor_device)):
            from pipeline.accel.devices import resolve_devices

            resolve_devices(config)
        for role in (None, *config.policies):  # so that a class which cannot be imported is refused now
            own = role_config(config, role)
            Extensions.find(own.model, own.algo._target_)
        self._initial_weights = InitialWeights(config, base)
        self.mode: RunMode = DeterministicMode(config) if config.deterministic else AsynchronousMode(config)

    def seating(self, run_dir: Path) -> Seating:
        for callback in self.callbacks.with_nested():
            if isinstance(callback, ProvidesSeating):
                return callback.make_seating(run_dir)
        return Seating()

    def build_algorithm(
        self, facts: EnvFacts, device: "torch.device", collective: Collective, resumed: "Checkpoint | None" = None
    ) -> "Algorithm":
        """Build the model and the algorithm of the role that has these facts."""
        return build_learner(self._config, self._initial_weights, facts, device, collective, resumed)

    def execute(self, run_dir: Path, keep_source: bool = False) -> tuple[Result, signal.Signals | None]:
        """Train, and return the result and the signal that interrupted it, if one did.

        A failure is raised, after the summary is written. `keep_source` is for an environment that the configuration
        alone would not rebuild.
        """
        if not self._config.topology.inline:
            gc.collect()  # an earlier job's callbacks and agent form a cycle, which keeps its shared memory mapped
        folder = RunFolder(run_dir)
        with tolerant_output(), StopSignals() as signals, logging_to_console(), ExitStack() as stack:
            try:
                collective, path = join_ranks(self._config, self._volatile, folder.path, signals, stack)
                folder = RunFolder(path)
                if collective.rank == 0:
                    result = self._lead(collective, folder, signals, keep_source)
                else:
                    result = self._follow(collective, folder, signals)
            except Interrupted as interruption:  # on a rank that has nothing to write, or before the folder was ours
                result = Result(folder.path, status="interrupted", reason=interruption.number.name)
        if result.status == "interrupted":  # the signal may have come to another rank
            return result, signal.Signals[result.reason]
        return result, signals.received

    def _lead(self, collective: Collective, folder: RunFolder, signals: StopSignals, keep_source: bool) -> Result:
        started = time.monotonic()
        if not folder.trained_checkpoints():
            self._initial_weights.check()  # so that bad ones are refused before anything is made
        claim = Claim(folder)
        with claim.held(), logging_to(folder.log), ExitStack() as last_of_all:
            result, resumed = self._open(folder)
            collective.gather((result, resumed))
            if result.status != "failed":
                message = "Nothing to do: the run in %s has ended (%s). Raise its budget to go on."
                log.info(message, folder.path, result.reason, extra={"console_only": True})
                return result
            # The start may yet be refused for its environment, and must leave an earlier one's files until then.
            is_new = folder.is_unused()
            if is_new:
                self._take_over(folder, None, keep_source)
            try:
                with ExitStack() as stack:
                    log.info("Starting %s in %s", self.recipe.name, folder.path)
                    pipeline = self._start_pipeline(collective, folder, resumed, signals, stack, claim)
                    if not is_new:
                        self._take_over(folder, resumed, keep_source)
                    claim.is_confirmed = True
                    result.startup_seconds = time.monotonic() - started
                    last_of_all.callback(pipeline.release_followers, result)
                    trainer = pipeline.make_trainer()
                    try:
                        result.status, result.reason = trainer.train()
                    finally:
                        with signals.uninterrupted():
                            trainer.finish(result)
            except Interrupted as interruption:
                result.status = "interrupted"
                result.reason = interruption.number.name
            except BaseException as error:
                _note_failure(result, error)
                raise
            finally:
                if claim.is_confirmed or not isinstance(sys.exception(), REFUSALS):
                    _conclude(result)
        return result

    def _follow(self, collective: Collective, folder: RunFolder, signals: StopSignals) -> Result:
        result, resumed = collective.gather((Result(folder.path), None))[0]
        if result.status == "failed":  # which a run is until it has ended in another way
            with ExitStack() as stack:
                result = self._start_pipeline(collective, folder, resumed, signals, stack).follow()
        if result.status == "failed":
            raise WorkerError(f"Rank 0 has ended the run: {result.reason}")
        return result

    def _open(self, folder: RunFolder) -> "tuple[Result, Checkpoint | None]":
        """Return the run so far, whose status is `failed` unless it is over, and the checkpoint to go on from."""
        folder.require_known_format()
        if not folder.trained_checkpoints():
            _refuse_to_start_over(folder)
            return Result(folder.path), None
        from pipeline.runs import resume

        checkpoint = resume.find_resumable(folder, self._config, self._volatile, self.mode.can_resume_from)
        if checkpoint is None:
            return Result(folder.path), None
        ending = resume.ending_of(checkpoint, self._config, settings_of(self.callbacks))
        if ending:
            return resume.finished_result(folder, checkpoint, ending), None
        log.info("Resuming from the checkpoint at %s steps", f"{checkpoint.progress['steps']:,}")
        return resume.result_at(folder, checkpoint), checkpoint

    def _start_pipeline(
        self,
        collective: Collective,
        folder: RunFolder,
        resumed: "Checkpoint | None",
        signals: StopSignals,
        stack: ExitStack,
        claim: Claim | None = None,  # the first rank's
    ) -> "Pipeline":
        if self._config.topology.autotune and collective.size > 1:
            raise ConfigError("topology.autotune is for one rank. Tune a run by itself, and give its result to all.")
        if resumed:  # before the run is sized, which depends on its images
            take_normalizers(self._config, resumed)
        arena = stack.enter_context(Arena())  # entered first, so that it is open for as long as workers may start
        cpus = share_of_cpus(collective)
        waiter = start_workers(self._config, self.recipe, self.mode, arena, cpus, signals, stack)
        from pipeline.training.pipeline import Pipeline

        try:
            return Pipeline(
                config=self._config,
                recipe=self.recipe,
                callbacks=self.callbacks,
                mode=self.mode,
                seating=self.seating(folder.path),
                build_algorithm=self.build_algorithm,
                resumed=resumed,
                folder=folder,
                collective=collective,
                cpus=cpus,
                arena=arena,
                waiter=waiter,
                stack=stack,
            )
        except EnvError:
            # Actors step as soon as they are ready. A fault after the probe is a failure, however early it comes.
            if claim and waiter.pool.facts:
                claim.is_confirmed = True
            raise

    def _take_over(self, folder: RunFolder, resumed: "Checkpoint | None", keep_source: bool) -> None:
        folder.begin(self._config, resuming=resumed is not None)
        if resumed:
            from pipeline.runs.cutting import cut_logs

            cut_logs(folder, resumed)
        if keep_source:
            _keep_source(self.recipe.source, folder)


def _refuse_to_start_over(folder: RunFolder) -> None:
    """Refuse a folder without checkpoints whose summary says that there were some."""
    earlier = Result.read(folder)
    if earlier and earlier.steps and earlier.status != "failed":
        raise ConfigError(
            f"{folder.path} holds a run of {earlier.steps:,} steps ({earlier.status}) whose checkpoints are gone. "
            "To go on with it, put them back in checkpoints/. For a new run, choose another hydra.run.dir."
        )


def _keep_source(source: Source, folder: RunFolder) -> None:
    try:
        pickled = cloudpickle.dumps(source)
    except Exception as error:  # an inline run needs no pickle
        log.warning("The factory cannot be pickled (%s), so `pipeline eval` will need env.factory=...", error)
    else:
        with folder.writing():
            write_atomically(folder.environment, pickled)


def _note_failure(result: Result, error: BaseException) -> None:
    is_ours = isinstance(error, PipelineError)
    result.status = "failed"
    result.reason = str(error) if is_ours else f"{type(error).__name__}: {error}"
    log.error("Failed: %s", result.reason, exc_info=not is_ours, extra={"file_only": True})


def _conclude(result: Result) -> None:
    try:
        set_aside(RunFolder(result.run_dir).summary)  # an earlier start's, if this one has not got as far as training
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
