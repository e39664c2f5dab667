"""The router of deterministic mode, under which an agent's result does not depend on who else is asking."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

import numpy as np

from pipeline.accel.devices import one_thread
from pipeline.accel.recording import Fallback
from pipeline.actor.seating import Seating
from pipeline.determinism.kernels import repeatable_kernels
from pipeline.determinism.timetable import LIVE_GENERATIONS, Timetable
from pipeline.errors import TrainingError
from pipeline.predictor.network import Network, NetworkSpec
from pipeline.predictor.routing import Part, Request, Route, asking_columns
from pipeline.transport.blocks import Block
from pipeline.transport.ring import Ring, RingLayout, Section
from pipeline.transport.weights import WeightsBuffer


class _RoleNetworks:
    """The networks of one role: one for each live generation, and the seating's frozen ones."""

    def __init__(
        self,
        spec: NetworkSpec,
        weights: list[Block],
        layout: RingLayout,
        block: int,
        seating: Seating,
        fallback: Fallback,
    ) -> None:
        build = partial(Network, spec, layout, block, block, fallback)
        self._buffers = [WeightsBuffer(each) for each in weights]
        # Each live version has a network, so that groups in two generations do not make it load them in turn.
        self._networks = [build() for _ in weights]
        self._loaded: list[int | None] = [None] * len(weights)  # the generation that each network holds
        self._find_frozen = seating.frozen_networks(spec.role, build)

    def of_generation(self, generation: int) -> Network:
        """Return a generation's network. Only a request of that generation shows that its buffer is whole."""
        number = generation % LIVE_GENERATIONS
        network = self._networks[number]
        if self._loaded[number] != generation:
            self._loaded[number] = generation
            network.version = self._buffers[number].version
            network.weights.load_arrays(self._buffers[number].arrays)
        return network

    def frozen(self, number: int) -> Network:
        network = self._find_frozen(number)
        if network is None:
            raise TrainingError(
                f"Opponent {number} cannot be loaded, and in a deterministic run no other can stand in. "
                "Put its file back into the pool, and give the same command again."
            )
        return network


class LockstepRouter:
    """Routes fixed blocks of columns. Each batch is one whole block, with every column in its own row."""

    def __init__(
        self,
        rings: list[Ring],
        owner: ExitStack,
        fallback: Fallback,
        *,
        policies: list[tuple[NetworkSpec, list[Block]]],  # by role, like the timetables
        timetables: list[Timetable],
        seating: Seating,
    ) -> None:
        owner.enter_context(repeatable_kernels(policies[0][0].device))
        self._timetables = timetables
        self._roles = [
            _RoleNetworks(spec, weights, layout, timetable.block, seating, fallback)
            for (spec, weights), layout, timetable in zip(policies, rings[0].layout.sections, timetables, strict=True)
        ]
        self._places = {
            section: _places(section, timetable)
            for ring in rings
            for section, timetable in zip(ring.sections, timetables, strict=True)
        }
        self._whole = {ring: self._by_block(ring, np.arange(ring.width), timetables[0].block) for ring in rings}

    def route(self, requests: list[Request]) -> Iterator[Route]:
        by_generation = defaultdict(list)
        for request in requests:
            by_generation[self._timetables[0].generation_of(request.rollout)].append(request)
        with one_thread():  # even inline, where the learner may have more
            for generation, own in sorted(by_generation.items()):
                yield from self._route_generation(generation, own)

    def _route_generation(self, generation: int, requests: list[Request]) -> Iterator[Route]:
        batches: dict[tuple[int, int, int], list[Part]] = defaultdict(list)  # by block, role and network
        last_batches = []  # of each request
        for request in requests:
            keys = []
            for key, part in self._parts_of(request):
                batches[key].append(part)
                keys.append(key)
            last_batches.append(max(keys, default=None))
        networks = [role.of_generation(generation) for role in self._roles]
        versions = [network.version for network in networks]

        def completed_by(key: tuple[int, int, int] | None) -> list[Request]:
            return [request for request, last in zip(requests, last_batches, strict=True) if last == key]

        yield Route(networks[0].forward, 0, [], completed_by(None), versions)  # those in which no column is asking
        for key, parts in sorted(batches.items()):
            _, role, number = key
            network = self._roles[role].frozen(number) if number else networks[role]
            yield Route(network.forward, self._timetables[role].block, parts, completed_by(key), versions)

    def _parts_of(self, request: Request) -> Iterator[tuple[tuple[int, int, int], Part]]:
        for role, section in enumerate(request.ring.sections):
            if section.layout.routed:
                size = self._timetables[role].block
                asking = {number: self._by_block(section, own, size) for number, own in asking_columns(section).items()}
            else:
                asking = {0: self._whole[request.ring]}
            for number, blocks in asking.items():
                for block, (columns, rows) in blocks.items():
                    yield (block, role, number), Part(request, section, columns, rows)

    def _by_block(self, section: Section, columns: np.ndarray, size: int) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """Return those of some columns that are in each block, and their rows in it."""
        blocks, rows = np.divmod(self._places[section][columns], size)
        return {block: (columns[blocks == block], rows[blocks == block]) for block in set(blocks.tolist())}


def _places(section: Section, timetable: Timetable) -> np.ndarray:
    """Return each column's place among its role's columns on this rank, which does not depend on the groups."""
    columns = section.columns
    trained = len(columns.agents) // len(columns.envs)
    earlier_envs = (columns.agents.start - timetable.agents.start) // trained
    return earlier_envs * columns.per_env + np.argsort(columns.by_env(), axis=None)
