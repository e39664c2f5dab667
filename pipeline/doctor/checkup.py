"""All the checks, in the order in which a run would meet them."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import torch

from pipeline.actor.layout import joined, ring_layout
from pipeline.algorithms.interface import Algorithm
from pipeline.callbacks import CallbackList
from pipeline.config.schema import Config, ModelConfig
from pipeline.doctor import machine, needs
from pipeline.doctor.environment import EnvChecks, describe
from pipeline.doctor.findings import Finding, Level, from_error, size_text
from pipeline.doctor.trial_process import TrialProcess
from pipeline.doctor.trials import Trials
from pipeline.envs.shared_world import may_share_a_process
from pipeline.errors import PipelineError
from pipeline.models.layout import ModelLayout
from pipeline.processes.cpus import usable_cpus
from pipeline.processes.process import waitable_children
from pipeline.ranks.collective import Collective
from pipeline.runs.folder import RunFolder
from pipeline.topology.placement import chosen_device
from pipeline.topology.planning import OnGpu, Topology, lag_warning
from pipeline.training.learners import layout_for, require_fitting_roles, require_room_for_replay
from pipeline.training.run import Run
from pipeline.trajectories.hooks import Hooks
from pipeline.trajectories.recorder import TrajectorySnapshotCallbacks
from pipeline.transport.arena import SHM, Arena


def check_up(config: Config, run_dir: Path) -> Generator[Finding, None, None]:
    """Yield each finding as soon as it is known. Close the generator to end the environment's process."""
    gpu, device = machine.check_gpu(config.device)
    yield from (machine.check_cores(usable_cpus()), gpu, machine.check_extras(), machine.check_run_folder(run_dir))
    is_auto = config.device == "auto"
    # The device has been judged, and a run that is resumed does not open `init_from`.
    config = replace(config, device="cpu")
    if RunFolder(run_dir).trained_checkpoints():
        config.init_from = None
        config.policies = {role: {**own, "init_from": None} for role, own in config.policies.items()}
    with waitable_children(), ExitStack() as stack:
        try:
            process = stack.enter_context(closing(TrialProcess(config, stack.enter_context(Arena()))))
        except (OSError, PipelineError) as error:
            text = f"{SHM} cannot be used at all ({error}). Mount a writable tmpfs with room there."
            yield Finding(Level.PROBLEM, "Shared memory", text)
            return
        try:
            facts = process.run(Trials.probe)
        except PipelineError as error:
            yield from_error("Environment", error)
            yield Finding(Level.SKIPPED, "The rest", "It needs an environment that can be built and reset.")
            return
        yield from describe(str(config.env.factory or config.env.id), facts, config.model.images)
        yield from _check_run(config, run_dir, device, is_auto, EnvChecks(process, facts, config))


def _check_run(
    config: Config, run_dir: Path, device: torch.device, is_auto: bool, checks: EnvChecks
) -> Iterator[Finding]:
    if checks.must_repeat:  # this comes first, as it decides how the environments are laid out
        yield checks.check_repeats()
    run = None
    topology = None
    facts = checks.facts
    try:
        run = Run(config, Path.cwd())  # it imports the environment's module, which has proved safe
        seating = run.seating(run_dir)
        facts = seating.adapt(facts, run.recipe.name)
        require_fitting_roles(config, facts)
        seating.require_trainable(config)
        if is_auto and chosen_device(replace(config, device="auto"), facts, 1, {}) == "cpu":
            device = torch.device("cpu")
        predictor = config.topology.predictor_device
        on_gpu = OnGpu(device.type == "cuda", predictor.startswith("cuda") if predictor else device.type == "cuda")
        hooked = Hooks(tuple(run.callbacks.episode_callbacks), run_dir).reach
        topology = run.mode.plan_topology(facts, usable_cpus(), on_gpu, hooked)
    except Exception as error:
        yield from_error("Settings", error)
    else:
        yield _describe_topology(config, topology, [role.role for role in facts.by_role])
        yield from machine.check_gpu_sharing(replace(config, device=str(device)))

    yield checks.check_steps(topology)
    if checks.timing:
        if may_share_a_process(config) and not checks.facts.fixed_size:
            yield checks.check_separate_worlds()
        if not checks.must_repeat:
            yield checks.check_repeats()
        yield checks.check_snapshots(are_taken=run is not None and _takes_snapshots(run.callbacks))
    else:
        yield Finding(Level.SKIPPED, "Snapshots", "They, and repeating, need an environment that can be stepped.")
    if run is None or topology is None:
        yield Finding(Level.SKIPPED, "The rest", "The network, shared memory and open files need sound settings.")
        return

    try:
        algorithms = [run.build_algorithm(role, device, Collective()) for role in facts.by_role]
        require_room_for_replay(algorithms, Collective())
    except Exception as error:
        yield from_error("Network", error)
        plain = replace(config, model=ModelConfig())
        sections = [
            ring_layout(plain, role, ModelLayout(), seating, topology.rollouts_per_ring) for role in facts.by_role
        ]
        layout = joined(sections, facts)
        weights = []
    else:
        for role, algorithm in zip(facts.by_role, algorithms, strict=True):
            yield from _describe_learner(algorithm, role.role, device, checks)
        layout = layout_for(algorithms, facts, seating, topology)
        weights = [algorithm.weights.to_arrays() for algorithm in algorithms]
    yield needs.check_shared_memory(needs.shared_memory_needed(run.mode, layout, topology, weights))
    files_per_env = checks.timing.files_per_env if checks.timing else 0
    yield needs.check_open_files(needs.files_needed(run.mode, topology, config.topology.inline, files_per_env))


def _describe_learner(
    algorithm: Algorithm, role: str | None, device: torch.device, checks: EnvChecks
) -> Iterator[Finding]:
    config = algorithm.config
    parameters = sum(parameter.numel() for parameter in algorithm.model.parameters())
    yield Finding(Level.OK, "Network", f"{parameters:,} parameters{f' for {role}' if role else ''}, on {device}.")
    if algorithm.replay_source:
        size = size_text(algorithm.replay_source.buffer.layout.size_in_bytes())
        yield Finding(Level.OK, "Replay", f"{config.algo.replay_size:,} steps take {size} of memory, and of disk.")
    if checks.timing and config.model.has_core:
        yield checks.check_rollout(config.algo)


def _describe_topology(config: Config, topology: Topology, roles: list[str | None]) -> Finding:
    text = (
        f"{topology.envs:,} environment(s), {topology.actors} actor(s), {topology.predictors} predictor(s), "
        f"{topology.learner_threads} learner thread(s)."
    )
    warning = lag_warning(config, topology, roles)
    return Finding(Level.WARNING, "Topology", f"{text}\n{warning}") if warning else Finding(Level.OK, "Topology", text)


def _takes_snapshots(callbacks: CallbackList) -> bool:
    return any(
        isinstance(each, TrajectorySnapshotCallbacks) and each.snapshot_interval for each in callbacks.episode_callbacks
    )
