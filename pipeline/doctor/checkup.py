"""All the checks, in the order in which a run would meet them."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import torch

from pipeline.config.schema import Config
from pipeline.determinism.topology import plan_lockstep_topology
from pipeline.doctor import machine, needs
from pipeline.doctor.environment import Examination, describe
from pipeline.doctor.findings import Finding, Level, from_error
from pipeline.doctor.trial_process import TrialProcess
from pipeline.doctor.trials import Trials
from pipeline.envs.probe import EnvFacts
from pipeline.errors import PipelineError
from pipeline.processes.cpus import usable_cpus
from pipeline.runs.folder import RunFolder
from pipeline.topology.planning import Topology, lag_warning, plan_topology
from pipeline.training.assembly import build_learner
from pipeline.training.plan import Plan, make_plan
from pipeline.training.startup import with_opponents
from pipeline.trajectories.hooks import Hooks
from pipeline.trajectories.recorder import TrajectorySnapshotCallbacks
from pipeline.transport.arena import SHM, Arena


def check_up(config: Config, run_dir: Path) -> Generator[Finding, None, None]:
    """Each finding comes as soon as it is known. Close the generator, to end the environment's process."""
    gpu, device = machine.check_gpu(config.device)
    yield from (machine.check_cores(usable_cpus()), gpu, machine.check_extras(), machine.check_run_folder(run_dir))
    # The device has been judged, and a run that is resumed does not open `init_from`.
    config = replace(config, device="cpu")
    if config.init_from and RunFolder(run_dir).trained_checkpoints():
        config.init_from = None
    with ExitStack() as stack:
        try:
            ward = stack.enter_context(closing(TrialProcess(config, stack.enter_context(Arena()))))
        except (OSError, PipelineError) as error:
            text = f"{SHM} cannot be used at all ({error}). Mount a writable tmpfs with room there."
            yield Finding(Level.PROBLEM, "Shared memory", text)
            return
        try:
            facts = ward.run(Trials.meet)
        except PipelineError as error:
            yield from_error("Environment", error)
            yield Finding(Level.SKIPPED, "The rest", "It needs an environment that can be built and reset.")
            return
        yield from describe(str(config.env.factory or config.env.id), facts)
        yield from _check_run(config, device, Examination(ward, facts))


def _check_run(config: Config, device: torch.device, examination: Examination) -> Iterator[Finding]:
    if config.deterministic:  # first, as it decides how the environments are laid out
        yield examination.check_repeats(deterministic=True)
    plan, topology, facts = None, None, examination.facts
    try:
        plan = make_plan(config, Path.cwd())  # imports the environment's module, which has proved safe
        facts = with_opponents(facts, plan.recipe.name) if plan.selfplay else facts
        topology = _plan_topology(plan, facts, on_gpu=device.type == "cuda")
    except Exception as error:
        yield from_error("Settings", error)
    else:
        yield _describe_topology(config, topology)

    yield examination.check_steps(topology)
    if examination.timing:
        if not config.deterministic:
            yield examination.check_repeats(deterministic=False)
        yield examination.check_snapshots(are_taken=plan is not None and _takes_snapshots(plan))
    else:
        yield Finding(Level.SKIPPED, "Snapshots", "They, and repeating, need an environment that can be stepped.")

    if plan and topology:
        yield from _check_network(plan, facts, topology, device)
        files_per_env = examination.timing.files_per_env if examination.timing else 0
        yield needs.check_open_files(needs.files_needed(config, topology, files_per_env))
    else:
        yield Finding(Level.SKIPPED, "The rest", "The network, shared memory and open files need sound settings.")


def _plan_topology(plan: Plan, facts: EnvFacts, on_gpu: bool) -> Topology:
    if plan.config.deterministic:
        return plan_lockstep_topology(plan.config, facts, usable_cpus(), on_gpu, earlier=None)
    hooked = Hooks(tuple(plan.callbacks.episode_callbacks), plan.base).reach
    return plan_topology(plan.config, facts, usable_cpus(), on_gpu, hooked)


def _describe_topology(config: Config, topology: Topology) -> Finding:
    text = (
        f"{topology.envs:,} environment(s), {topology.actors} actor(s), {topology.predictors} predictor(s), "
        f"{topology.learner_threads} learner thread(s)."
    )
    warning = lag_warning(config, topology)
    return Finding(Level.WARNING, "Topology", f"{text}\n{warning}") if warning else Finding(Level.OK, "Topology", text)


def _takes_snapshots(plan: Plan) -> bool:
    callbacks = plan.callbacks.episode_callbacks
    return any(isinstance(each, TrajectorySnapshotCallbacks) and each.snapshot_interval for each in callbacks)


def _check_network(plan: Plan, facts: EnvFacts, topology: Topology, device: torch.device) -> Iterator[Finding]:
    """And shared memory, which holds its weights beside the rings."""
    weights = {}
    try:
        learner = build_learner(plan, facts, device)
    except Exception as error:
        yield from_error("Network", error)
    else:
        weights = learner.weights.to_arrays()
        parameters = sum(parameter.numel() for parameter in learner.model.parameters())
        yield Finding(Level.OK, "Network", f"{parameters:,} parameters, on {device}.")
    yield needs.check_shared_memory(needs.shared_memory_needed(plan.config, facts, topology, weights))
