"""Building one rank's pipeline. This is the one place that knows all of its parts, and gives each what it uses."""

import logging
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

from pipeline.accel.devices import computing_on, resolve_devices, tuned_torch
from pipeline.accel.recording import RECORDERS, Fallback
from pipeline.actor.actor import ActorJob
from pipeline.actor.seating import Seating
from pipeline.algorithms.interface import Algorithm, Progress
from pipeline.callbacks import CallbackList
from pipeline.config.changes import is_under
from pipeline.config.roles import lead_role
from pipeline.config.schema import Config
from pipeline.data.round_buffer import RoundBuffer
from pipeline.envs.images import describe_images
from pipeline.envs.recipe import Recipe
from pipeline.models.actor_critic import ActorCritic
from pipeline.modes.interface import RunMode, Wiring
from pipeline.predictor.network import NetworkSpec
from pipeline.predictor.predictor import PredictorJob
from pipeline.ranks.collective import Collective
from pipeline.runs.checkpoints import Checkpoint
from pipeline.runs.episodes import EpisodeLog
from pipeline.runs.folder import RunFolder
from pipeline.runs.identity import RUN_ID, RunIdentity
from pipeline.runs.log_file import LogFile
from pipeline.runs.setting_changes import CHANGES, SettingChanges
from pipeline.runs.summary import Result
from pipeline.topology.placement import SIZES, chosen_device
from pipeline.topology.planning import OnGpu, Topology, lag_warning, plan_topology
from pipeline.training.agent import RemoteEnvs, RunningAgent
from pipeline.training.autotune import Tuner
from pipeline.training.checkpointer import Checkpointer
from pipeline.training.clock import RunningClock
from pipeline.training.crash_records import CrashRecords
from pipeline.training.env_calls import EnvCalls
from pipeline.training.launcher import WorkerLauncher
from pipeline.training.learners import layout_for, require_fitting_roles, require_room_for_replay
from pipeline.training.live_settings import LiveSettings
from pipeline.training.loop import LoopObserver, training_loop
from pipeline.training.metrics_log import MetricsLog
from pipeline.training.observers import EveryRound, EveryRoundWithRanks, EveryUpdate, Reporter
from pipeline.training.policies import Policies
from pipeline.training.policy_runtime import PolicyRuntime
from pipeline.training.rank_sync import RunEnded, rank_sync_class
from pipeline.training.recovery import Recovery
from pipeline.training.replay_files import ReplaySaver, open_replay
from pipeline.training.resizing import Resizer
from pipeline.training.run_state import RunState
from pipeline.training.stalls import StallDetector
from pipeline.training.startup import early_actors
from pipeline.training.trainer import Trainer
from pipeline.training.waiter import Waiter
from pipeline.trajectories.hooks import Hooks
from pipeline.transport.arena import Arena
from pipeline.transport.gauges import GRAPHS

log = logging.getLogger(__name__)


class Pipeline:
    """One rank's learner, joined to its running workers. No other object is given this one."""

    def __init__(
        self,
        *,
        config: Config,
        recipe: Recipe,
        callbacks: CallbackList,
        mode: RunMode,
        seating: Seating,
        build_algorithm: Callable[..., Algorithm],  # given a role's facts, the device, the collective and `resumed`
        resumed: Checkpoint | None,
        folder: RunFolder,
        collective: Collective,
        cpus: int,
        arena: Arena,
        waiter: Waiter,
        stack: ExitStack,
    ) -> None:
        """Bring the pipeline up, as far as its first reset. The waiter's pool is probing the environment already."""
        self._config = config
        self._callbacks = callbacks
        self._mode = mode
        self._seating = seating
        self._folder = folder
        self._collective = collective
        self._cpus = cpus
        self._arena = arena
        self._waiter = waiter
        self._stack = stack
        self._earlier: Mapping[str, Any] = resumed.progress if resumed else {}
        self._hooks = Hooks(tuple(callbacks.episode_callbacks), folder.trajectories)
        self._facts = seating.adapt(mode.adapt(waiter.until(lambda: waiter.pool.facts), resumed), recipe.name)
        for caution in self._facts.cautions:
            log.warning(caution)
        require_fitting_roles(config, self._facts, resumed)
        seating.require_trainable(config)
        device = chosen_device(config, self._facts, collective.size, self._earlier)
        self._devices = resolve_devices(config, collective.local_rank, device)
        self._on_gpu = OnGpu(*(each.type == "cuda" for each in self._devices))
        collective.use_device(self._devices.learner)

        topology = self._plan_topology(resumed)
        stack.enter_context(tuned_torch(topology.learner_threads, config.topology.accelerate))
        stack.enter_context(computing_on(self._devices.learner))
        stack.enter_context(mode.torch_settings(self._devices.learner))  # after that, as it overrides some of it
        algorithms = [build_algorithm(role, self._devices.learner, collective, resumed) for role in self._facts.by_role]
        require_room_for_replay(algorithms, collective)
        for place, algorithm in enumerate(algorithms):
            if algorithm.replay_source:
                open_replay(algorithm.replay_source, place, folder, collective.rank, resumed)
        self._settings = LiveSettings(config)
        self._changes = SettingChanges(config, resumed)
        self._identity = RunIdentity.of(self._settings.launched, resumed)
        self._connect(algorithms, recipe, topology, resumed)
        self._start_workers(resumed)
        self._connect_ranks()
        log.info(self._describe(recipe))
        for policy in self._policies:
            spec = policy.algorithm.model.spec
            images = describe_images(spec.input_space, spec.config.images)
            if images:
                log.info(images)
            if spec.config.encoder and isinstance(policy.algorithm.model, ActorCritic):
                log.info("model.encoder is the whole encoder: no layers of model.hidden follow it in the policy.")
            if spec.config.memory and spec.config.lstm:
                log.warning("model.lstm is not used, since model.memory replaces it. Give the widths in model.memory.")

    def make_trainer(self) -> Trainer:
        """Open the logs and start the clock, on the first rank."""
        self._changes.write(self._folder)
        changes = self._earlier.get("live_settings", {})
        for change in self._changes.newest:  # the command's new value replaces a callback's older one
            changes = {key: value for key, value in changes.items() if not is_under(change["key"], [key])}
        if changes:
            self._settings.adopt(changes)
            listed = " ".join(f"{key}={value}" for key, value in changes.items())
            log.info("The run goes on with the settings that callbacks had changed: %s", listed)
        metrics = self._make_metrics()
        if self._mode.follows_clock:
            self._ranks.clock = lambda: metrics.seconds
        checkpointer = self._make_checkpointer(metrics)
        agent = RunningAgent(
            settings=self._settings,
            run_dir=self._folder.path,
            identity=self._identity,
            policies=self._policies,
            training_env=RemoteEnvs(self._envs_of_all_ranks, self._call_envs),
            metrics=metrics,
            checkpointer=checkpointer,
            waiter=self._waiter,
            arena=self._arena,
            visit_rings=self._visit_rings,
            share=self._share,
            on_video=self._callbacks.on_video,
        )
        observer = self._observer_class()(self._config, self._callbacks, metrics, checkpointer, self._waiter)
        if self._config.topology.autotune:
            observer.after_round = self._make_tuner(metrics, observer.follow_clock).after_round
        return Trainer(
            ranks=self._ranks,
            observer=observer,
            agent=agent,
            callbacks=self._callbacks,
            callback_states=self._earlier.get("callbacks", {}),
            metrics=metrics,
            checkpointer=checkpointer,
            restarts=self._count_restarts,
            begin_collecting=self._begin_on_every_rank,
            graphs=self._graph_statuses,
        )

    def follow(self) -> Result:
        """Train until the first rank ends the run, on any other rank."""
        try:
            training_loop(self._ranks, LoopObserver())
        except RunEnded as ended:
            return ended.result

    def release_followers(self, result: Result) -> None:
        self._ranks.finish(result)

    def _plan_topology(self, resumed: Checkpoint | None) -> Topology:
        rank = self._collective.rank
        hooked = self._hooks.reach if rank == 0 else 0
        topology = self._mode.plan_topology(self._facts, self._cpus, self._on_gpu, hooked, resumed)
        warning = lag_warning(self._config, topology, [role.role for role in self._facts.by_role])
        if warning:
            log.warning(warning)
        for spare in range(topology.actors, early_actors(self._config, self._cpus)):
            self._waiter.pool.retire("actor", spare)
        envs_by_rank = self._collective.gather(topology.envs)
        self._mode.check_ranks(envs_by_rank, resumed)
        self._envs_of_all_ranks = sum(envs_by_rank)
        return topology.starting_at(sum(envs_by_rank[:rank]))

    def _connect(
        self, algorithms: list[Algorithm], recipe: Recipe, topology: Topology, resumed: Checkpoint | None
    ) -> None:
        """Lay the shared memory out, and build the learner's ends of it."""
        config = self._config
        roles = self._facts.by_role
        device = self._devices.learner
        for algorithm in algorithms:
            # A replay would pass an inline run's breakpoints by.
            if config.topology.accelerate and not config.topology.inline and self._mode.allows_learner_graphs(device):
                algorithm.use_graphs(RECORDERS[device.type])
            self._collective.broadcast(algorithm.weights.parameters)  # other hardware may round them otherwise

        layout = layout_for(algorithms, self._facts, self._seating, topology, self._hooks.need_predictions)
        make_actor_job = partial(
            ActorJob,
            recipe=recipe,
            facts=self._facts,
            seating=self._seating,
            hooks=self._hooks,
            log_keys=config.env.log_keys,
            reward_indices=[algorithm.model.layout.reward_index for algorithm in algorithms],
        )
        doorbell = self._waiter.doorbell.address
        self._launcher = WorkerLauncher(
            self._waiter.pool, self._arena, doorbell, layout, topology, make_actor_job, self._make_predictor_job
        )
        steps = self._earlier.get("steps", 0)
        progresses = [Progress(steps, resumed.role(role.role).progress["updates"] if resumed else 0) for role in roles]
        wiring = Wiring(
            weights=[(algorithm.weights, progress) for algorithm, progress in zip(algorithms, progresses, strict=True)],
            buffers=[
                RoundBuffer(
                    section,
                    algorithm.config.algo.sequences_per_round,
                    self._facts.spare_rows,
                    config.env.log_keys,
                    pinned=device.type == "cuda",
                )
                for section, algorithm in zip(layout.sections, algorithms, strict=True)
            ],
            rings=self._launcher.open_rings(),
            arena=self._arena,
            facts=self._facts,
            topology=topology,
            devices=self._devices,
        )
        self._source, publishers = self._mode.connect(wiring, resumed)
        runtimes = list(map(PolicyRuntime, roles, algorithms, progresses, publishers))
        self._policies = Policies(
            runtimes, self._source, self._settings, lead_role(config, [role.role for role in roles])
        )

    def _make_predictor_job(self, number: int, **channels: Any) -> PredictorJob:
        config = self._settings.launched
        device = self._devices.predictor
        policies = [
            (
                NetworkSpec(policy.algorithm.model.spec, device, config.bf16, config.topology.accelerate, policy.role),
                policy.publisher.connect(number),
            )
            for policy in self._policies
        ]
        make_router = self._mode.router(policies, self._launcher.topology, self._seating)
        return PredictorJob(device=device, accelerate=config.topology.accelerate, make_router=make_router, **channels)

    def _start_workers(self, resumed: Checkpoint | None) -> None:
        launcher = self._launcher
        pool = self._waiter.pool
        stored_calls = resumed.resume["calls"].numpy().tobytes() if resumed and "calls" in resumed.resume else b""
        self._calls = EnvCalls(self._waiter, self._mode, lambda: launcher.topology.actors, stored_calls)
        self._recovery = Recovery(
            config=self._config.recovery,
            mode=self._mode,
            pool=pool,
            launcher=launcher,
            source=self._source,
            calls=self._calls,
            records=CrashRecords(self._folder.crashes, self._collective.rank),
        )
        pool.on_failure = self._recovery.on_failure
        for number in range(launcher.topology.predictors):
            launcher.start_predictor(number)
        for number in range(launcher.topology.actors):
            readers = [self._source.readers[group] for group in launcher.groups_of(number)]
            starts = [self._mode.start_of(reader, self._calls.made_on(number)) for reader in readers]
            launcher.start_actor(number, self._mode.actor_seed(resumed), starts)
        self._waiter.until(lambda: pool.ready)
        if launcher.topology.learner_first:
            pool.lower_priority()
        timeout = self._config.recovery.timeout_seconds
        if timeout:
            self._waiter.check_for_stalls = StallDetector(self._source, launcher, pool, timeout).check

    def _connect_ranks(self) -> None:
        self._ranks = rank_sync_class(self._collective)(
            self._collective, self._policies, self._waiter, self._settings, lambda: self._recovery.restarts
        )
        self._call_envs = self._ranks.on_every_rank(self._calls.make)
        self._begin_on_every_rank = self._ranks.on_every_rank(self._begin_collecting)
        self._rank_states = self._ranks.on_every_rank(self._mode.rank_state)
        self._save_replay = ReplaySaver(self._ranks).save
        self._share = self._ranks.on_every_rank(self._mode.share)
        self._visit_rings = self._ranks.on_every_rank(
            lambda visit: visit([reader.ring for reader in self._source.readers])
        )
        self._collective.gather(None)  # no rank's clock starts before all are ready

    def _begin_collecting(self) -> None:
        """Let the actors begin, with whatever weights rank 0's callbacks have loaded at the start."""
        for policy in self._policies:
            for tensor in policy.algorithm.weights.tensors().values():
                self._collective.broadcast(tensor)
        self._mode.begin()

    def _count_restarts(self) -> int:
        return self._earlier.get("restarts", 0) + self._ranks.restarts

    def _graph_statuses(self) -> dict[str, str]:
        statuses = {policy.algorithm.graph_fallback.status for policy in self._policies}
        learner = min(statuses, key=("failed", "paused", "used", "unused").index)
        predictors = Fallback("predictor", self._launcher.totals("predictor")[GRAPHS])
        return {"learner": learner, "predictor": predictors.status}

    def _make_metrics(self) -> MetricsLog:
        earlier = self._earlier
        metrics_file = self._stack.enter_context(closing(LogFile(self._folder.metrics)))
        episodes_file = self._stack.enter_context(closing(LogFile(self._folder.episodes)))
        log_keys = self._config.env.log_keys
        return MetricsLog(
            file=metrics_file,
            episodes=EpisodeLog(
                episodes_file, log_keys, earlier, self._policies.reported_roles, self._policies.lead.role
            ),
            policies=self._policies,
            launcher=self._launcher,
            news=self._waiter.pool.news,
            clock=self._stack.enter_context(RunningClock()).now,
            earlier_seconds=earlier.get("seconds", 0.0),
            total_steps=self._config.total_steps,
            constants=self._changes.metrics(),
            on_row=self._callbacks.on_metrics,
        )

    def _make_checkpointer(self, metrics: MetricsLog) -> Checkpointer:
        run_state = RunState(
            policies=self._policies,
            settings=self._settings,
            fixed_fields={
                RUN_ID: self._identity.run_id,
                SIZES: {"envs": self._launcher.topology.envs, "device": self._devices.learner.type},
                CHANGES: self._changes.all,
                **self._seating.checkpoint_fields(),
            },
            metrics=metrics,
            calls=self._calls,
            mode_state=partial(self._mode.state_dict, self._rank_states),
            save_replay=self._save_replay,
            restarts=self._count_restarts,
        )
        return Checkpointer(
            run_state=run_state,
            callbacks=self._callbacks,
            folder=self._folder,
            config=self._config.recovery,
            collective=self._collective,
            resumes_between_rounds=self._mode.resumes_between_rounds,
            earlier=self._earlier,
        )

    def _observer_class(self) -> type[Reporter]:
        if self._collective.size > 1:
            return EveryRoundWithRanks
        return EveryRound if self._mode.resumes_between_rounds else EveryUpdate

    def _make_tuner(self, metrics: MetricsLog, meanwhile: Callable[[], None]) -> Tuner:
        resizer = Resizer(
            launcher=self._launcher,
            policies=self._policies,
            calls=self._calls,
            waiter=self._waiter,
            seed=self._config.seed,
            meanwhile=meanwhile,
        )
        plan = partial(plan_topology, facts=self._facts, cpus=self._cpus, on_gpu=self._on_gpu, hooked=self._hooks.reach)
        config = self._settings.launched
        return Tuner(config=config, facts=self._facts, cpus=self._cpus, plan=plan, resizer=resizer, metrics=metrics)

    def _describe(self, recipe: Recipe) -> str:
        topology = self._launcher.topology
        learner, predictor = self._devices
        text = f"Training {recipe.name} on {learner}"
        if predictor != learner:
            text += f", predicting on {predictor}"
        text += f", sized for {self._cpus} CPU(s): {topology.envs} environment(s)"
        if self._facts.names:
            text += f" of {len(self._facts.names)} agents"
        if self._facts.roles:
            text += f" ({', '.join(f'{len(role.names)} {role.role}' for role in self._facts.roles)})"
        text += f", {topology.actors} actor(s), {topology.predictors} predictor(s)"
        text += f", {topology.learner_threads} learner thread(s)"
        if self._collective.size > 1:
            text += f", as rank {self._collective.rank} of {self._collective.size}"
        return text
