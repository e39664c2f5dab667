"""Starting one rank's actors and predictors, and laying out their part of the shared memory."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pipeline.actor.actor import ActorJob, Rewiring
from pipeline.actor.start import Start
from pipeline.predictor.predictor import PredictorJob
from pipeline.processes.pool import WorkerPool
from pipeline.topology.planning import Topology
from pipeline.transport.arena import Arena
from pipeline.transport.blocks import Block
from pipeline.transport.gauges import BEATS, create_gauges, open_gauge
from pipeline.transport.ring import Doorbells, Ring, RingAddress, RingLayout, create_rings
from pipeline.transport.semaphores import SemaphoreAddress


class WorkerChannels(NamedTuple):
    """The doorbell and the gauge of whichever worker has one role and number."""

    doorbell: SemaphoreAddress
    gauge: Block
    counters: np.ndarray  # the gauge, opened


class WorkerLauncher:
    """Knows which rings belong to which worker. The rest of each job comes from the two factories."""

    def __init__(
        self,
        pool: WorkerPool,
        arena: Arena,
        learner_doorbell: SemaphoreAddress,
        layout: RingLayout,
        topology: Topology,
        make_actor_job: Callable[..., ActorJob],  # given seed, starts, rings, doorbell and gauge
        make_predictor_job: Callable[..., PredictorJob],  # given its number, and rings, doorbell and gauge
    ) -> None:
        self._pool = pool
        self._arena = arena
        self._learner_doorbell = learner_doorbell
        self._layout = layout
        self._make_actor_job = make_actor_job
        self._make_predictor_job = make_predictor_job
        self._channels: dict[str, list[WorkerChannels]] = {"actor": [], "predictor": []}
        self.topology = topology
        self._rings = self.create_rings(topology)  # by group

    def totals(self, role: str) -> np.ndarray:
        """Return the sum of the gauges of all workers that have had that role."""
        return np.sum([channels.counters for channels in self._channels[role]], axis=0)

    def beats(self, role: str, number: int) -> float:
        return float(self._channels[role][number].counters[BEATS])

    def open_rings(self) -> list[Ring]:
        return [Ring(address) for address in self._rings]

    def groups_of(self, actor: int) -> list[int]:
        """Return the places of an actor's rings among all rings."""
        return [group for group, (owner, _) in enumerate(self.topology.workers_by_group()) if owner == actor]

    def create_rings(self, topology: Topology) -> list[RingAddress]:
        """Create rings for a topology, which nobody uses yet."""
        groups = list(zip(topology.columns_by_group(), self._doorbells_by_group(topology), strict=True))
        return create_rings(self._arena, self._layout, groups)

    def replace_rings(self, rings: list[RingAddress]) -> None:
        """Use other rings, once the old actors have gone. Rollouts that are still to be trained on stay mapped."""
        for address in self._rings:
            self._arena.release(address.block)
        self._rings = rings

    def rewire(self) -> list[Future]:
        """Share the groups among the topology's predictors, while no request is open. Returns the actors' answers."""
        doorbells = self._doorbells_by_group(self.topology)
        self._rings = [replace(ring, doorbells=own) for ring, own in zip(self._rings, doorbells, strict=True)]
        return [
            self._pool.ask("actor", number, Rewiring(self._rings_of(number))) for number in range(self.topology.actors)
        ]

    def start_actor(self, number: int, seed: int, starts: list[Start]) -> None:
        channels = self._channels["actor"][number]
        job = self._make_actor_job(
            seed=seed, starts=starts, rings=self._rings_of(number), doorbell=channels.doorbell, gauge=channels.gauge
        )
        self._pool.assign("actor", number, job)

    def start_predictor(self, number: int) -> None:
        """Start a predictor, or give one that is running a new job."""
        channels = self._channels["predictor"][number]
        rings = [ring for ring in self._rings if ring.doorbells.predictor == channels.doorbell]
        job = self._make_predictor_job(number, rings=rings, doorbell=channels.doorbell, gauge=channels.gauge)
        self._pool.assign("predictor", number, job)

    def _rings_of(self, actor: int) -> list[RingAddress]:
        return [self._rings[group] for group in self.groups_of(actor)]

    def _doorbells_by_group(self, topology: Topology) -> list[Doorbells]:
        actors = self._channels_for("actor", topology.actors)
        predictors = self._channels_for("predictor", topology.predictors)
        return [
            Doorbells(actors[actor].doorbell, predictors[predictor].doorbell, self._learner_doorbell)
            for actor, predictor in topology.workers_by_group()
        ]

    def _channels_for(self, role: str, count: int) -> list[WorkerChannels]:
        channels = self._channels[role]
        if count > len(channels):
            gauges = create_gauges(self._arena, count - len(channels))
            channels += [WorkerChannels(self._arena.semaphore(), gauge, open_gauge(gauge)) for gauge in gauges]
        return channels
