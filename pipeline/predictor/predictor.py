"""A predictor: one forward pass for whichever of its groups are asking. It holds no agent's state."""

from collections import defaultdict, deque
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from pipeline.accel.cpu_pass import CpuPass
from pipeline.accel.cuda_pass import CudaPass
from pipeline.accel.devices import computing_on, place, tuned_torch
from pipeline.accel.flat import FlatWeights
from pipeline.models.actor_critic import ActorCritic, build_model
from pipeline.models.spec import ModelSpec
from pipeline.predictor.forward_pass import ForwardPass
from pipeline.processes.protocol import Worker
from pipeline.transport.arena import Block
from pipeline.transport.gauges import BATCHES, ROWS, open_gauge
from pipeline.transport.ring import NOBODY, Ring, RingAddress, RingShape
from pipeline.transport.weights import WeightsAddress, WeightsMailbox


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
    pool: Path | None = None  # of self-play's opponents

    def build(self, owner: ExitStack) -> "Predictor":
        return Predictor(self, owner)


def build_pass(model: ActorCritic, shape: RingShape, capacity: int, smallest: int, device: torch.device) -> ForwardPass:
    if device.type == "cuda":
        return CudaPass(model, shape, capacity, smallest, device)
    return (ForwardPass if model.runs_users_code else CpuPass)(model, shape, capacity)


class _Part(NamedTuple):
    """Some of the columns of a ring's request."""

    ring: Ring
    rollout: int
    row: int
    columns: slice | np.ndarray
    size: int


class Predictor(Worker):
    def __init__(self, job: PredictorJob, owner: ExitStack) -> None:
        owner.enter_context(tuned_torch(torch.get_num_threads()))
        owner.enter_context(computing_on(job.device))
        self._job, self._rings = job, [Ring(address) for address in job.rings]
        self._capacity = min(job.max_batch, sum(ring.width for ring in self._rings))
        _, self._pass, self._weights = self._build()
        self._mailbox, self._version = WeightsMailbox(job.weights), -1
        self._refresh()  # the first weights were offered before this job was sent
        self._opponents = None
        if job.pool:
            from pipeline.selfplay.networks import Opponents  # brings in the checkpoint reader, and OmegaConf with it

            self._opponents = Opponents(job.pool, lambda: self._build()[:2])
        self._asking: deque[Ring] = deque()
        self._gauge = open_gauge(job.gauge)
        for ring in self._rings:
            ring.post_again()

    def step(self) -> bool:
        """Answer the oldest requests that fit in one batch, without waiting for more. False if there were none."""
        self._asking.extend(ring for ring in self._rings if ring not in self._asking and ring.take_request())
        if not self._asking:
            return False
        self._refresh()
        numbers, by_player, size = {}, defaultdict(list), 0
        while self._asking and size + self._asking[0].width <= self._capacity:
            ring = self._asking.popleft()
            size += ring.width
            numbers[ring], rollout, row = ring.open_request()
            if not ring.shape.seats:
                by_player[0].append(_Part(ring, rollout, row, slice(None), ring.width))
                continue
            asking = ring.arrays["asking"].copy()
            for player in set(asking.tolist()) - {NOBODY}:
                (columns,) = (asking == player).nonzero()
                by_player[player].append(_Part(ring, rollout, row, columns, len(columns)))
        for player, parts in by_player.items():
            opponent = self._opponents.pass_of(player) if player and self._opponents else None
            self._predict(opponent or self._pass, parts)
        for ring, number in numbers.items():
            ring.reply(number, self._version)
        return True

    def _build(self) -> tuple[ActorCritic, ForwardPass, FlatWeights]:
        job, shape = self._job, self._rings[0].shape
        model = place(build_model(job.model), job.device, job.bf16).eval()
        weights = FlatWeights(model)  # first, since it moves the parameters
        smallest = min(len(ring.envs) for ring in self._rings)
        return model, build_pass(model, shape, self._capacity, smallest, job.device), weights

    def _predict(self, forward: ForwardPass, parts: list[_Part]) -> None:
        places, size = [], 0
        for ring, rollout, row, columns, count in parts:
            places.append(slice(size, size := size + count))
            forward.stage(ring, rollout, row, columns, places[-1])
        for name, values in forward.run(size).items():
            for part, rows in zip(parts, places, strict=True):
                part.ring.arrays[name][part.columns] = values[rows]
        self._gauge[BATCHES] += 1
        self._gauge[ROWS] += size

    def _refresh(self) -> None:
        if self._mailbox.take():
            with self._mailbox.reading() as (arrays, self._version):
                self._weights.load_arrays(arrays)
