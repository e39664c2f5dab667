"""A predictor: one forward pass for whichever of its groups are asking. It holds no agent's state."""

from collections import deque
from contextlib import ExitStack
from dataclasses import dataclass

import torch

from pipeline.models.actor_critic import ActorCritic, build_model
from pipeline.models.devices import place, tuned_torch
from pipeline.models.flat import FlatWeights
from pipeline.models.spec import ModelSpec
from pipeline.transport.arena import Block
from pipeline.transport.gauges import BATCHES, ROWS, open_gauge
from pipeline.transport.ring import Ring, RingAddress, RingShape
from pipeline.transport.weights import WeightsAddress, WeightsMailbox
from pipeline.workers.cuda_pass import CudaPass
from pipeline.workers.forward_pass import ForwardPass
from pipeline.workers.protocol import Worker


@dataclass(frozen=True)
class PredictorJob:
    model: ModelSpec
    device: torch.device
    bf16: bool
    max_batch: int
    rings: list[RingAddress]
    weights: WeightsAddress
    doorbell: str
    gauge: Block

    def build(self, owner: ExitStack) -> "Predictor":
        return Predictor(self, owner)


def build_pass(model: ActorCritic, shape: RingShape, capacity: int, smallest: int, device: torch.device) -> ForwardPass:
    if device.type == "cuda":
        return CudaPass(model, shape, capacity, smallest, device)
    return ForwardPass(model, shape, capacity)


class Predictor(Worker):
    def __init__(self, job: PredictorJob, owner: ExitStack) -> None:
        owner.enter_context(tuned_torch(torch.get_num_threads()))
        model = place(build_model(job.model), job.device, job.bf16).eval()
        self._weights, self._mailbox = FlatWeights(model), WeightsMailbox(job.weights)
        self._version = -1
        self._refresh()  # the first weights were offered before this job was sent
        self._rings = [Ring(address) for address in job.rings]
        self._asking: deque[Ring] = deque()
        self._gauge = open_gauge(job.gauge)
        shape, sizes = job.rings[0].shape, [len(ring.agents) for ring in self._rings]
        self._capacity = min(job.max_batch, sum(sizes))
        self._pass = build_pass(model, shape, self._capacity, min(sizes), job.device)
        for ring in self._rings:
            ring.post_again()

    def step(self) -> bool:
        """Answer the oldest requests that fit in one batch, without waiting for more. False if there were none."""
        self._asking.extend(ring for ring in self._rings if ring not in self._asking and ring.take_request())
        if not self._asking:
            return False
        self._refresh()
        places, size = [], 0
        while self._asking and size + len(self._asking[0].agents) <= self._capacity:
            ring = self._asking.popleft()
            number, rollout, row = ring.open_request()
            rows = slice(size, size := size + len(ring.agents))
            self._pass.stage(ring, rollout, row, slice(None), rows)
            places.append((ring, number, rows))
        outputs = self._pass.run(size)
        for ring, number, rows in places:
            for name, values in outputs.items():
                ring.arrays[name][:] = values[rows]
            ring.reply(number, self._version)
        self._gauge[BATCHES] += 1
        self._gauge[ROWS] += size
        return True

    def _refresh(self) -> None:
        if self._mailbox.take():
            with self._mailbox.reading() as (arrays, self._version):
                self._weights.load_arrays(arrays)
