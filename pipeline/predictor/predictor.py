"""A predictor: it answers whichever of its groups are asking, in batches. It holds no agent's state."""

from contextlib import ExitStack
from dataclasses import dataclass

import torch

# A predictor is started before its job is known, and imports the usual router meanwhile.
import pipeline.predictor.latest_weights  # noqa: F401
from pipeline.accel.devices import computing_on, tuned_torch
from pipeline.accel.recording import Fallback
from pipeline.predictor.routing import Request, Route, RouterFactory
from pipeline.processes.protocol import Worker
from pipeline.transport.blocks import Block
from pipeline.transport.gauges import BATCHES, GRAPHS, ROWS, open_gauge
from pipeline.transport.ring import Ring, RingAddress
from pipeline.transport.semaphores import SemaphoreAddress


@dataclass(frozen=True, kw_only=True)
class PredictorJob:
    """All that a process needs to become one predictor."""

    device: torch.device
    accelerate: bool
    make_router: RouterFactory
    rings: list[RingAddress]
    doorbell: SemaphoreAddress
    gauge: Block

    def build(self, owner: ExitStack) -> "Predictor":
        return Predictor(self, owner)


class Predictor(Worker):
    """Takes requests from the rings, runs the batches that its `Router` makes of them, and replies."""

    def __init__(self, job: PredictorJob, owner: ExitStack) -> None:
        owner.enter_context(tuned_torch(torch.get_num_threads(), job.accelerate))
        owner.enter_context(computing_on(job.device))
        self._rings = [Ring(address) for address in job.rings]
        self._gauge = open_gauge(job.gauge)
        self._router = job.make_router(self._rings, owner, Fallback("predictor", self._gauge[GRAPHS]))
        self._waiting: dict[Ring, Request] = {}  # the oldest first
        for ring in self._rings:
            ring.post_again()

    def step(self) -> bool:
        """Answer some of the waiting requests, and return False if there was none to answer."""
        for ring in self._rings:
            if ring not in self._waiting and ring.take_request():
                self._waiting[ring] = Request(ring, *ring.latest_request())
        if not self._waiting:
            return False
        has_replied = False
        for route in self._router.route(list(self._waiting.values())):
            if route.parts:
                self._predict(route)
            for request in route.completes:
                del self._waiting[request.ring]
                request.ring.reply(request.number, route.versions)
                has_replied = True
        return has_replied

    def _predict(self, route: Route) -> None:
        for request, section, columns, rows in route.parts:
            route.forward.stage(section, request.rollout, request.row, columns, rows)
        for name, values in route.forward.run(route.size).items():
            for _, section, columns, rows in route.parts:
                section.slots[name][columns] = values[rows]
        self._gauge[BATCHES] += 1
        self._gauge[ROWS] += sum(part.size for part in route.parts)
