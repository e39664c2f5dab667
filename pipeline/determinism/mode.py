"""Deterministic mode, as a `RunMode`."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from pipeline.actor.resume_point import ResumePoint
from pipeline.actor.seating import Seating
from pipeline.config.schema import Config
from pipeline.data.ring_reader import RingReader
from pipeline.determinism.repeatability import probe_repeatable
from pipeline.determinism.start import ExactStart
from pipeline.determinism.timetable import LIVE_GENERATIONS, Timetable
from pipeline.determinism.topology import plan_lockstep_topology, timetables_of
from pipeline.envs.calls import PastCall
from pipeline.envs.probe import EnvFacts
from pipeline.errors import ConfigError
from pipeline.modes.interface import FailedEpisode, RunMode, Wiring
from pipeline.modes.publisher import Publisher
from pipeline.runs.by_role import by_place, of_place
from pipeline.topology.planning import OnGpu, Topology

if TYPE_CHECKING:  # the modules that need torch are imported where they are used, once the workers have started
    import numpy as np
    import torch

    from pipeline.data.ring_source import RingSource
    from pipeline.determinism.source import LockstepSource
    from pipeline.determinism.weight_versions import WeightVersions
    from pipeline.predictor.network import NetworkSpec
    from pipeline.predictor.routing import RouterFactory
    from pipeline.runs.checkpoints import Checkpoint

log = logging.getLogger(__name__)

_SHARED = "shared/"  # among a checkpoint's `resume` tensors


class DeterministicMode(RunMode):
    """The mode in which weights follow a `Timetable`, and an actor that is restarted repeats its episodes."""

    worker_variables: ClassVar[Mapping[str, str]] = {"PYTHONHASHSEED": "0"}  # the order of a set is chance too
    follows_clock = False
    resumes_between_rounds = True
    probe = staticmethod(probe_repeatable)

    # These are set by `connect`.
    _topology: Topology
    _timetables: list[Timetable]
    _versions: list[WeightVersions]
    _game_layout: int
    _is_resumed: bool
    _source: LockstepSource

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._has_begun = False
        self._last_failures: dict[int, tuple[int, int]] = {}  # by environment: the episode and the step
        self._given_up: dict[int, FailedEpisode] = {}  # by environment

    def can_resume_from(self, checkpoint: Checkpoint, name: str) -> bool:
        if checkpoint.progress.get("exact"):
            return True
        log.warning("%s was written in the middle of a round, so a deterministic run cannot go on from it.", name)
        return False

    def adapt(self, facts: EnvFacts, resumed: Checkpoint | None) -> EnvFacts:
        return replace(facts, game_layout=resumed.progress["exact"].get("game_layout", 1)) if resumed else facts

    def plan_topology(
        self, facts: EnvFacts, cpus: int, on_gpu: OnGpu, hooked: int, resumed: Checkpoint | None = None
    ) -> Topology:
        config = self._config
        if config.max_seconds and not (config.total_steps or config.algo.schedule_steps):
            log.warning("Deterministic runs do not follow the clock. For a schedule, set algo.schedule_steps.")
        return plan_lockstep_topology(config, facts, cpus, on_gpu, resumed.progress["exact"] if resumed else None)

    def check_ranks(self, envs_by_rank: list[int], resumed: Checkpoint | None) -> None:
        if resumed and resumed.progress["exact"]["ranks"] != len(envs_by_rank):
            ranks = resumed.progress["exact"]["ranks"]
            raise ConfigError(f"This deterministic run has {ranks} rank(s). Resume it with as many.")
        if len(set(envs_by_rank)) > 1:
            raise ConfigError(
                f"The ranks have {envs_by_rank} environments. For deterministic=true, give each the same number."
            )

    def weight_buffers(self, topology: Topology) -> int:
        return LIVE_GENERATIONS

    def torch_settings(self, device: torch.device) -> AbstractContextManager[None]:
        from pipeline.determinism.kernels import repeatable_kernels

        return repeatable_kernels(device)

    def allows_learner_graphs(self, device: torch.device) -> bool:
        return device.type != "cuda"  # some of CUDA's repeatable kernels cannot be captured

    def connect(self, wiring: Wiring, resumed: Checkpoint | None) -> tuple[RingSource, Sequence[Publisher]]:
        from pipeline.determinism import stored_agents
        from pipeline.determinism.source import LockstepSource
        from pipeline.determinism.weight_versions import WeightVersions

        self._topology = wiring.topology
        self._game_layout = wiring.facts.game_layout
        self._is_resumed = resumed is not None
        on_gpu = wiring.devices.predictor.type == "cuda"
        self._timetables = timetables_of(self._config, wiring.facts, wiring.topology, on_gpu)
        self._versions = [WeightVersions(wiring.arena, *each) for each in wiring.weights]
        self._source = LockstepSource(wiring.rings, wiring.buffers, self._timetables, self._versions)
        if resumed:
            by_role = [of_place(resumed.resume, place) for place in range(len(self._versions))]
            for versions, tensors in zip(self._versions, by_role, strict=True):
                versions.load(tensors)
            for ring in wiring.rings:
                for name, values in ring.shared.items():
                    values[:] = resumed.resume[_SHARED + name].numpy()
            exact = resumed.progress["exact"]
            rounds = exact.get("rounds_by_role", [exact["rounds"]])
            self._source.start_after(rounds, [stored_agents.from_tensors(tensors) for tensors in by_role])
        else:
            self._source.start_after(self._source.rounds, None)
        return self._source, self._versions

    def router(self, policies: list[tuple[NetworkSpec, Any]], topology: Topology, seating: Seating) -> RouterFactory:
        from pipeline.determinism.router import LockstepRouter

        return partial(LockstepRouter, policies=policies, timetables=self._timetables, seating=seating)

    def actor_seed(self, resumed: Checkpoint | None) -> int:
        return self._config.seed

    def start_of(self, reader: RingReader, calls: list[PastCall]) -> ExactStart:
        points = [log.resume_point(reader.arrived) for log in reader.action_logs]
        for env, episode, rollout in self._given_up.values():
            if env in reader.ring.columns.envs and rollout == reader.arrived:
                for point, section in zip(points, reader.ring.sections, strict=True):
                    for column in section.columns.of_env(env):
                        point.skip_episode(column, episode.number)
        return ExactStart(reader.arrived, calls, points)

    def begin(self) -> None:
        if not self._has_begun:
            self._has_begun = True
            for versions in self._versions:
                versions.replace_if_changed()
            self._source.open()

    def prepare_restart(self, seed: int, readers: list[RingReader], failed: FailedEpisode | None) -> int:
        """Keep the seed, so that the same steps are tried again and a chance fault does not change the result."""
        if failed:
            position = failed.episode.number, failed.episode.steps
            if self._last_failures.get(failed.env) == position:
                log.warning("Environment %d has failed twice at one step, so that episode is given up.", failed.env)
                self._given_up[failed.env] = failed
            self._last_failures[failed.env] = position
        return seed

    def share(self, name: str, values: np.ndarray) -> None:
        """Leave the rollouts that have been granted as they are. The source hands the newest values to later ones."""
        rollouts = slice(-1, None) if self._has_begun or self._is_resumed else slice(None)
        for reader in self._source.readers:
            reader.ring.shared[name][rollouts] = values

    def before_env_call(self, wait_until: Callable[[Callable[[], bool]], object]) -> int:
        self.begin()  # a call at the start of training takes effect at the frontier, as any other does
        wait_until(self._source.at_rest)  # timing has no say in which step that is
        return self._source.frontier

    def calls_to_keep(self, calls: list[PastCall], newest_bytes: int) -> list[PastCall]:
        return calls

    def rank_state(self) -> list[ResumePoint]:
        return self._source.resume_points()

    def state_dict(self, rank_states: Callable[[], list[Any]]) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
        import torch

        from pipeline.determinism import stored_agents

        by_rank = rank_states()
        exact = {
            "rounds": sum(self._source.rounds),
            "rounds_by_role": self._source.rounds,
            "game_layout": self._game_layout,
            "ranks": len(by_rank),
            "envs": self._topology.envs,
            "learner_threads": self._topology.learner_threads,
        }
        tensors = by_place(
            versions.to_tensors() | stored_agents.to_tensors(ResumePoint.join(points))
            for versions, points in zip(self._versions, zip(*by_rank, strict=True), strict=True)
        )
        shared = self._source.readers[0].ring.shared
        return {"exact": exact}, tensors | {_SHARED + name: torch.tensor(values) for name, values in shared.items()}
