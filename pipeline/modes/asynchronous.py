"""The usual mode: rollouts are trained on as they come, and predictors act with the newest weights."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from pipeline.actor.seating import Seating
from pipeline.actor.start import Start
from pipeline.data.ring_reader import RingReader
from pipeline.envs.calls import PastCall, carried_over
from pipeline.envs.probe import EnvFacts, probe
from pipeline.envs.seeding import fresh_seed
from pipeline.modes.interface import FailedEpisode, RunMode, Wiring
from pipeline.modes.publisher import MailboxPublisher, Publisher
from pipeline.topology.placement import SIZES
from pipeline.topology.planning import OnGpu, Topology, plan_topology

if TYPE_CHECKING:
    import numpy as np

    from pipeline.data.ring_source import RingSource
    from pipeline.predictor.network import NetworkSpec
    from pipeline.predictor.routing import RouterFactory
    from pipeline.runs.checkpoints import Checkpoint

_GPU_PUBLISHING_SECONDS = 0.01  # weights cross the host, which may take longer than the update that made them
_LARGEST_CALL_THAT_ADDS_UP = 32_000  # bytes; hundreds of maps or networks would swell memory and every checkpoint


class AsynchronousMode(RunMode):
    """The usual mode. An actor that is restarted or resumed begins new episodes, from a new seed."""

    semaphores_per_weight_buffer = 2
    probe = staticmethod(probe)

    # These are set by `connect`.
    _source: RingSource
    _publishers: list[MailboxPublisher]

    def plan_topology(
        self, facts: EnvFacts, cpus: int, on_gpu: OnGpu, hooked: int, resumed: Checkpoint | None = None
    ) -> Topology:
        config = self._config
        envs = resumed.progress.get(SIZES, {}).get("envs") if resumed else None
        if envs and not config.env.num_envs:  # their number shapes learning, so another machine must not change it
            config = replace(config, env=replace(config.env, num_envs=max(envs, config.topology.actors or 1)))
        return plan_topology(config, facts, cpus, on_gpu, hooked)

    def weight_buffers(self, topology: Topology) -> int:
        return topology.predictors

    def connect(self, wiring: Wiring, resumed: Checkpoint | None) -> tuple[RingSource, Sequence[Publisher]]:
        from pipeline.accel.cuda_source import CudaSource  # these import torch
        from pipeline.data.ring_source import RingSource

        device = wiring.devices.learner
        if device.type == "cuda" and self._config.topology.accelerate:
            self._source = CudaSource(wiring.rings, wiring.buffers, device)
        else:
            self._source = RingSource(wiring.rings, wiring.buffers)
        least_seconds = _GPU_PUBLISHING_SECONDS if device.type == "cuda" else 0.0
        self._publishers = [MailboxPublisher(wiring.arena, *each, least_seconds) for each in wiring.weights]
        return self._source, self._publishers

    def router(self, policies: list[tuple[NetworkSpec, Any]], topology: Topology, seating: Seating) -> RouterFactory:
        from pipeline.predictor.latest_weights import LatestWeightsRouter  # it imports torch

        return partial(LatestWeightsRouter, policies=policies, max_batch=topology.max_batch, seating=seating)

    def actor_seed(self, resumed: Checkpoint | None) -> int:
        return fresh_seed(self._config.seed, resumed.progress["updates"]) if resumed else self._config.seed

    def start_of(self, reader: RingReader, calls: list[PastCall]) -> Start:
        return Start(reader.arrived, calls)

    def begin(self) -> None:
        for publisher in self._publishers:
            publisher.publish_again()
        self._source.open()

    def prepare_restart(self, seed: int, readers: list[RingReader], failed: FailedEpisode | None) -> int:
        for reader in readers:
            for log in reader.action_logs:
                log.clear()
        return fresh_seed(seed, 0)

    def share(self, name: str, values: np.ndarray) -> None:
        for reader in self._source.readers:
            reader.ring.shared[name][:] = values

    def calls_to_keep(self, calls: list[PastCall], newest_bytes: int) -> list[PastCall]:
        newest = calls[-1]
        if newest.call.kind == "set" or newest_bytes > _LARGEST_CALL_THAT_ADDS_UP:  # it replaces the ones before it
            calls = [*(other for other in calls if _target_of(other) != _target_of(newest)), newest]
        return carried_over(calls, [_target_of(past) for past in calls])


def _target_of(past: PastCall) -> object:
    return past.call.kind, past.call.name, past.agents
