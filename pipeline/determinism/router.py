"""The router of deterministic mode, under which an agent's result does not depend on who else is asking."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack

from pipeline.accel.devices import one_thread
from pipeline.accel.recording import Fallback
from pipeline.determinism.kernels import repeatable_kernels
from pipeline.determinism.timetable import LIVE_GENERATIONS, Timetable
from pipeline.predictor.network import Network, NetworkSpec
from pipeline.predictor.routing import Part, Request, Route
from pipeline.transport.blocks import Block
from pipeline.transport.ring import Ring
from pipeline.transport.weights import WeightsBuffer


class LockstepRouter:
    """Routes fixed blocks of agents. Each batch is one whole block, with every agent in its own row."""

    def __init__(
        self,
        rings: list[Ring],
        owner: ExitStack,
        fallback: Fallback,
        *,
        spec: NetworkSpec,
        weights: list[Block],
        timetable: Timetable,
    ) -> None:
        owner.enter_context(repeatable_kernels(spec.device))
        self._timetable = timetable
        self._buffers = [WeightsBuffer(block) for block in weights]
        # Each live version has a network, so that groups in two generations do not make it load them in turn.
        self._networks = [Network(spec, rings[0].layout, timetable.block, timetable.block, fallback) for _ in weights]
        self._loaded: list[int | None] = [None] * len(weights)  # the generation that each network holds
        self._overlaps = {ring: _overlaps(ring.agents, timetable) for ring in rings}

    def route(self, requests: list[Request]) -> Iterator[Route]:
        batches: dict[tuple[int, int], list[Part]] = defaultdict(list)  # by block and generation
        for request in requests:
            for block, (columns, rows) in self._overlaps[request.ring].items():
                batches[block, self._timetable.generation_of(request.rollout)].append(Part(request, columns, rows))
        with one_thread():  # even inline, where the learner may have more
            for block, generation in sorted(batches):
                network = self._network_of(generation)
                parts = batches[block, generation]
                completes = [part.request for part in parts if block == max(self._overlaps[part.request.ring])]
                yield Route(network.forward, self._timetable.block, parts, completes, network.version)

    def _network_of(self, generation: int) -> Network:
        """Return a generation's network. Only a request of that generation shows that its buffer is whole."""
        number = generation % LIVE_GENERATIONS
        network = self._networks[number]
        if self._loaded[number] != generation:
            self._loaded[number] = generation
            network.version = self._buffers[number].version
            network.weights.load_arrays(self._buffers[number].arrays)
        return network


def _overlaps(group: range, timetable: Timetable) -> dict[int, tuple[slice, slice]]:
    """Return a group's overlap with each block, by the block's first agent, as columns and as rows of the block."""
    overlaps = {}
    for block in timetable.agents[:: timetable.block]:
        start = max(block, group.start)
        stop = min(block + timetable.block, group.stop)
        if start < stop:
            overlaps[block] = slice(start - group.start, stop - group.start), slice(start - block, stop - block)
    return overlaps
