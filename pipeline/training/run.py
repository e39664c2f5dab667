"""One run, from claiming its folder to its summary. Whatever ends it, it saves and cleans up."""

import logging
import signal
import time
from contextlib import ExitStack
from pathlib import Path

import cloudpickle

from pipeline.errors import PipelineError
from pipeline.files import write_atomically
from pipeline.runs.episodes import EpisodeLog
from pipeline.runs.folder import RunFolder
from pipeline.runs.logs import logging_to
from pipeline.runs.summary import Result
from pipeline.training.plan import Plan
from pipeline.training.signals import Interrupted, StopSignals
from pipeline.training.watch import Watch
from pipeline.trajectories.hooks import Hooks
from pipeline.transport.arena import Arena
from pipeline.transport.semaphores import Doorbell
from pipeline.workers.cpus import usable_cpus
from pipeline.workers.crew import Crew, InlineCrew
from pipeline.workers.protocol import ProbeRequest
from pipeline.workers.supervisor import Supervisor
from pipeline.workers.topology import lag_warning, plan_topology

log = logging.getLogger(__name__)


def run(plan: Plan, run_dir: Path, keep_source: bool = False) -> tuple[Result, signal.Signals | None]:
    """Gives the result and the signal that interrupted it, if one did. A failure is raised, after the summary.

    `keep_source` is for an environment that the configuration alone would not rebuild.
    """
    folder = RunFolder(run_dir)
    result = Result(folder.path)
    with StopSignals() as signals, folder.claim(plan.config), logging_to(folder.log):
        if keep_source:
            _keep_source(plan, folder)
        try:
            with ExitStack() as stack:
                result.status, result.reason = _train(plan, folder, signals, result, stack)
        except Interrupted as interruption:
            result.status, result.reason = "interrupted", interruption.number.name
        except BaseException as error:
            short = isinstance(error, PipelineError)
            result.status, result.reason = (
                "failed",
                str(error) if short else f"{type(error).__name__}: {error}",
            )
            log.error("Failed: %s", result.reason, exc_info=not short, extra={"file_only": True})
            raise
        finally:
            result.write()
            _announce(result)
    return result, signals.received


def _train(plan: Plan, folder: RunFolder, signals: StopSignals, result: Result, stack: ExitStack) -> tuple[str, str]:
    started, config = time.monotonic(), plan.config
    log.info("Starting %s in %s", plan.recipe.name, folder.path)
    arena = stack.enter_context(Arena())
    doorbell = arena.semaphore()
    # Entered after the arena, so the workers stop before their memory is unlinked.
    crew: Crew = InlineCrew(stack) if config.topology.inline else stack.enter_context(Supervisor(arena.name, doorbell))
    watch = Watch(crew, signals, Doorbell(doorbell))
    crew.request_probe(ProbeRequest(plan.recipe, config.seed))

    # These bring in torch, which takes seconds. The first workers use them for their own imports.
    from pipeline.models.devices import resolve_device, tuned_torch
    from pipeline.training.assembly import assemble
    from pipeline.training.trainer import Trainer

    device, cpus = resolve_device(config.device), usable_cpus()
    facts = watch.until(lambda: crew.facts)
    hooks = Hooks(tuple(plan.callbacks.episode_callbacks), folder.trajectories)
    topology = plan_topology(config, facts, cpus, on_gpu=device.type == "cuda", hooked=hooks.reach)
    if warning := lag_warning(config, topology):
        log.warning(warning)
    stack.enter_context(tuned_torch(topology.learner_threads))
    parts = assemble(plan, facts, topology, device, arena, watch, hooks)
    watch.until(lambda: crew.ready)
    if topology.learner_first:
        crew.give_way()
    result.startup_seconds = time.monotonic() - started
    log.info(
        f"Training {plan.recipe.name} on {device}, sized for {cpus} CPU(s): {topology.agents} environment(s), "
        f"{topology.actors} actor(s), {topology.predictors} predictor(s), {topology.learner_threads} learner thread(s)"
    )

    metrics = stack.enter_context(folder.metrics.open("w", encoding="utf-8"))
    episodes = stack.enter_context(folder.episodes.open("w", encoding="utf-8", newline=""))
    trainer = Trainer(plan, parts, watch, folder.path, metrics, EpisodeLog(episodes, config.env.log_keys))
    try:
        return trainer.train()
    finally:
        with signals.uninterrupted():
            trainer.describe(result)
            trainer.save(folder.checkpoint_at(result.steps))


def _keep_source(plan: Plan, folder: RunFolder) -> None:
    try:
        pickled = cloudpickle.dumps(plan.recipe.source)
    except Exception as error:  # an inline run needs no pickle
        log.warning("The factory cannot be pickled (%s), so `pipeline eval` will need env.factory=...", error)
    else:
        write_atomically(folder.environment, pickled)


def _announce(result: Result) -> None:
    if result.status != "failed":
        score = "no episode ended" if result.mean_return is None else f"mean return {result.mean_return:,.2f}"
        log.info(
            f"{result.status.capitalize()} ({result.reason}): {result.steps:,} steps in {result.seconds:,.1f} s, "
            f"{result.steps_per_second:,.0f} steps/s, {score}"
        )
    log.info("Results are in %s", result.run_dir)
