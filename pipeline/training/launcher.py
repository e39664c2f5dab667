"""One rank's actors and predictors: their part of the shared memory, and their jobs."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pipeline.accel.devices import Devices
from pipeline.actor.actor import ActorJob, Rewiring
from pipeline.actor.single_writer import Start
from pipeline.algorithms.on_policy import Learner
from pipeline.determinism.router import LockstepPredictorJob
from pipeline.determinism.timetable import Lockstep
from pipeline.envs.probe import EnvFacts
from pipeline.predictor.predictor import PredictorJob
from pipeline.ranks.collective import Collective
from pipeline.runs.folder import RunFolder
from pipeline.topology.planning import Topology
from pipeline.training.plan import Plan
from pipeline.training.publisher import Publisher
from pipeline.training.waiter import Waiter
from pipeline.trajectories.hooks import Hooks
from pipeline.transport.arena import Arena, Block
from pipeline.transport.gauges import create_gauges, open_gauge
from pipeline.transport.ring import Doorbells, Ring, RingAddress, RingShape, create_rings
from pipeline.transport.weights import WeightsAddress, create_mailboxes


@dataclass(frozen=True)
class Site:
    """What is there before the pipeline is."""

    team: Collective
    folder: RunFolder
    arena: Arena
    watch: Waiter
    devices: Devices
    cpus: int
    hooks: Hooks
    pool: Path | None  # of self-play's opponents


@dataclass(frozen=True)
class _Station:
    """Kept for whichever worker has that role and number."""

    doorbell: str
    gauge: Block
    totals: np.ndarray


class WorkerLauncher:
    def __init__(
        self, plan: Plan, site: Site, facts: EnvFacts, learner: Learner, shape: RingShape, topology: Topology
    ) -> None:
        self._plan, self._site, self._facts, self._learner, self._shape = plan, site, facts, learner, shape
        self._crew = site.watch.crew
        self._stations: dict[str, list[_Station]] = {"actor": [], "predictor": []}
        self._mailboxes: list[WeightsAddress] = []
        self.topology, self.rings = topology, self.lay_out(topology)  # the rings by actor
        self.publisher = Publisher(learner, [])

    def totals(self, role: str) -> np.ndarray:
        """The sum of the gauges of all who have had that role."""
        return np.sum([station.totals for station in self._stations[role]], axis=0)

    def open_rings(self) -> list[Ring]:
        return [Ring(address) for own in self.rings for address in own]

    def lay_out(self, topology: Topology) -> list[list[RingAddress]]:
        """New rings, which nobody uses yet."""
        actors, bells = self._stations_for("actor", topology.actors), iter(self._predictor_bells(topology))
        groups = [
            (topology.agents_of(envs), Doorbells(actor.doorbell, next(bells), self._site.watch.doorbell.name))
            for actor, own in zip(actors, topology.groups, strict=True)
            for envs in own
        ]
        rings = iter(create_rings(self._site.arena, self._shape, groups))
        return [[next(rings) for _ in own] for own in topology.groups]

    def move_to(self, rings: list[list[RingAddress]]) -> None:
        """Once the old actors have gone. Rollouts that the learner has still to train on stay mapped."""
        old = [address for own in self.rings for address in own]
        self._site.arena.release([old[0].block.segment], [name for address in old for name in address.semaphores])
        self.rings = rings

    def rewire(self) -> None:
        """Deal the groups to another number of predictors, while none has a request open."""
        bells = iter(self._predictor_bells(self.topology))
        self.rings = [
            [replace(ring, doorbells=replace(ring.doorbells, predictor=next(bells))) for ring in own]
            for own in self.rings
        ]
        answers = [self._crew.ask("actor", number, Rewiring(own)) for number, own in enumerate(self.rings)]
        self._site.watch.until(lambda: all(answer.done() for answer in answers))

    def hire_actor(self, number: int, seed: int, starts: list[Start]) -> None:
        plan, station = self._plan, self._stations["actor"][number]
        settings = seed, plan.config.env.log_keys, station.doorbell, station.gauge, self._site.hooks, starts
        self._crew.assign("actor", number, ActorJob(plan.recipe, self._facts, self.rings[number], *settings))

    def hire_predictors(self) -> None:
        """One that is there already changes its job."""
        site, learner, old = self._site, self._learner, self._mailboxes
        self._mailboxes = create_mailboxes(site.arena, learner.weights.to_arrays(), self.topology.predictors)
        self.publisher = Publisher(learner, self._mailboxes)
        self.publisher.publish()
        for number, (station, mailbox) in enumerate(zip(self._stations["predictor"], self._mailboxes, strict=False)):
            network = learner.model.spec, site.devices.predictor, self._plan.config.bf16, self.topology.max_batch
            job = PredictorJob(*network, self._served_by(station), mailbox, station.doorbell, station.gauge, site.pool)
            self._crew.assign("predictor", number, job)
        site.arena.release(
            [each.block.segment for each in old], [name for each in old for name in (each.read, each.unread)]
        )

    def hire_lockstep_predictors(self, lockstep: Lockstep, shelves: list[Block]) -> None:
        network = self._learner.model.spec, self._site.devices.predictor, self._plan.config.bf16, lockstep
        for number, station in enumerate(self._stations["predictor"]):
            job = LockstepPredictorJob(*network, self._served_by(station), shelves, station.doorbell, station.gauge)
            self._crew.assign("predictor", number, job)

    def _served_by(self, predictor: _Station) -> list[RingAddress]:
        return [ring for own in self.rings for ring in own if ring.doorbells.predictor == predictor.doorbell]

    def _predictor_bells(self, topology: Topology) -> list[str]:
        """By group, dealt in turn. In deterministic mode neighbours share a pass, so they stay together."""
        stations = self._stations_for("predictor", topology.predictors)
        numbers = [place % len(stations) for place in range(sum(map(len, topology.groups)))]
        return [
            stations[number].doorbell for number in (sorted(numbers) if self._plan.config.deterministic else numbers)
        ]

    def _stations_for(self, role: str, count: int) -> list[_Station]:
        stations, arena = self._stations[role], self._site.arena
        if count > len(stations):
            gauges = create_gauges(arena, count - len(stations))
            stations += [_Station(arena.semaphore(), gauge, open_gauge(gauge)) for gauge in gauges]
        return stations[:count]
