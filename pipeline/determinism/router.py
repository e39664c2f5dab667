"""The predictor of deterministic mode: an agent's result does not depend on who else is asking."""

from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass

import torch

from pipeline.accel.devices import computing_on, one_thread, place, tuned_torch
from pipeline.accel.flat import FlatWeights
from pipeline.determinism.timetable import Lockstep
from pipeline.models.actor_critic import build_model
from pipeline.models.spec import ModelSpec
from pipeline.predictor.predictor import build_pass
from pipeline.processes.protocol import Worker
from pipeline.transport.arena import Block
from pipeline.transport.gauges import BATCHES, ROWS, open_gauge
from pipeline.transport.ring import Ring, RingAddress
from pipeline.transport.weights import WeightsBuffer


@dataclass(frozen=True)
class LockstepPredictorJob:
    model: ModelSpec
    device: torch.device
    bf16: bool
    lockstep: Lockstep
    rings: list[RingAddress]
    shelves: list[Block]  # the live versions of the weights
    doorbell: str
    gauge: Block

    def build(self, owner: ExitStack) -> "LockstepPredictor":
        return LockstepPredictor(self, owner)


class _Shelf:
    """A network for one live version, so that groups in two generations do not make it load them in turn."""

    def __init__(self, job: LockstepPredictorJob, block: Block) -> None:
        model = place(build_model(job.model), job.device, job.bf16).eval()
        self._weights, self._buffer, self.version = FlatWeights(model), WeightsBuffer(block), -1
        self.forward = build_pass(model, job.rings[0].shape, job.lockstep.block, job.lockstep.block, job.device)

    def refresh(self) -> None:
        """Only for a request of its generation, which shows that the learner has finished writing."""
        if (version := self._buffer.version) != self.version:
            self._weights.load_arrays(self._buffer.arrays)
            self.version = version


class LockstepPredictor(Worker):
    """Agents are cut into fixed blocks. Each forward pass is one whole block, with every agent in its own row."""

    def __init__(self, job: LockstepPredictorJob, owner: ExitStack) -> None:
        owner.enter_context(tuned_torch(torch.get_num_threads(), repeatable_on=job.device))
        owner.enter_context(computing_on(job.device))
        self._lockstep, self._gauge = job.lockstep, open_gauge(job.gauge)
        self._shelves = [_Shelf(job, block) for block in job.shelves]
        self._pieces = {Ring(address): _pieces(address.agents, job.lockstep) for address in job.rings}
        for ring in self._pieces:
            ring.post_again()

    def step(self) -> bool:
        requests = {ring: ring.open_request() for ring in self._pieces if ring.take_request()}
        passes = defaultdict(list)
        for ring, (_, rollout, _) in requests.items():
            for block in self._pieces[ring]:
                passes[block, self._lockstep.shelf_of(rollout)].append(ring)
        with one_thread():  # even inline, where the learner may have more
            for (block, shelf), rings in sorted(passes.items()):
                self._run(block, self._shelves[shelf], {ring: requests[ring] for ring in rings})
        return bool(requests)

    def _run(self, block: int, shelf: _Shelf, requests: dict[Ring, tuple[int, int, int]]) -> None:
        shelf.refresh()
        for ring, (_, rollout, row) in requests.items():
            shelf.forward.stage(ring, rollout, row, *self._pieces[ring][block])
        outputs = shelf.forward.run(self._lockstep.block)
        for ring, (number, _, _) in requests.items():
            agents, rows = self._pieces[ring][block]
            for name, values in outputs.items():
                ring.arrays[name][agents] = values[rows]
            self._gauge[ROWS] += rows.stop - rows.start
            if agents.stop == len(ring.agents):
                ring.reply(number, shelf.version)
        self._gauge[BATCHES] += 1


def _pieces(group: range, lockstep: Lockstep) -> dict[int, tuple[slice, slice]]:
    """For each block that a group reaches into, by its first agent: their common part, in the group and in it."""
    pieces = {}
    for block in lockstep.agents[:: lockstep.block]:
        start, stop = max(block, group.start), min(block + lockstep.block, group.stop)
        if start < stop:
            pieces[block] = slice(start - group.start, stop - group.start), slice(start - block, stop - block)
    return pieces
