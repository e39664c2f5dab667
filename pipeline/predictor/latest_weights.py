"""The usual router, whose networks act with the newest weights that the learner has published."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

import numpy as np

from pipeline.accel.recording import Fallback
from pipeline.actor.seating import Seating
from pipeline.predictor.network import Network, NetworkSpec
from pipeline.predictor.routing import Part, Request, Route
from pipeline.transport.ring import NOBODY, Ring
from pipeline.transport.weights import WeightsAddress, WeightsMailbox

_EVERY_COLUMN = slice(None)


class LatestWeightsRouter:
    """Routes each column to a numbered network: first the policies in training, and then the seating's frozen ones."""

    def __init__(
        self,
        rings: list[Ring],
        owner: ExitStack,
        fallback: Fallback,
        *,
        policies: list[tuple[NetworkSpec, WeightsAddress]],
        max_batch: int,
        seating: Seating,
    ) -> None:
        widths = [ring.width for ring in rings]
        self._capacity = max(min(max_batch, sum(widths)), *widths)  # a request is never split
        smallest = min(len(ring.columns.envs) for ring in rings)
        build = partial(Network, layout=rings[0].layout, capacity=self._capacity, smallest=smallest, fallback=fallback)
        self._policies = [build(spec) for spec, _ in policies]
        self._mailboxes = [WeightsMailbox(address) for _, address in policies]
        first_spec, _ = policies[0]
        self._find_frozen = seating.frozen_networks(partial(build, first_spec))

    def route(self, requests: list[Request]) -> Iterator[Route]:
        """Answer the oldest requests that fit in one batch, without waiting for more."""
        if not self._refresh():
            return
        chosen = self._oldest_that_fit(requests)
        main = self._policies[0]
        # A request in which no column is asking still needs its reply.
        by_network = self._parts_by_network(chosen) or {0: []}
        for count, (number, parts) in enumerate(by_network.items(), start=1):
            network = self._network(number)
            if network is None:
                network = main
                for part in parts:
                    part.request.ring.network[part.columns] = 0  # the actor learns who really answered
            size = parts[-1].rows.stop if parts else 0
            yield Route(network.forward, size, parts, chosen if count == len(by_network) else [], main.version)

    def _refresh(self) -> bool:
        """Load any new weights, and return whether every policy has had some."""
        for network, mailbox in zip(self._policies, self._mailboxes, strict=True):
            if mailbox.take():
                with mailbox.reading() as (arrays, version):
                    network.weights.load_arrays(arrays)
                    network.version = version
            elif network.version < 0:
                return False
        return True

    def _oldest_that_fit(self, requests: list[Request]) -> list[Request]:
        size = 0
        for count, request in enumerate(requests):
            size += request.ring.width
            if size > self._capacity:
                return requests[:count]
        return requests

    def _parts_by_network(self, requests: list[Request]) -> dict[int, list[Part]]:
        by_network: dict[int, list[Part]] = defaultdict(list)
        for request in requests:
            for number, columns, count in _asking_columns(request.ring):
                parts = by_network[number]
                start = parts[-1].rows.stop if parts else 0
                parts.append(Part(request, columns, slice(start, start + count)))
        return by_network

    def _network(self, number: int) -> Network | None:
        return self._policies[number] if number < len(self._policies) else self._find_frozen(number)


def _asking_columns(ring: Ring) -> list[tuple[int, slice | np.ndarray, int]]:
    """Return each network that a ring's request names, with its columns and their count."""
    if not ring.layout.routed:
        return [(0, _EVERY_COLUMN, ring.width)]
    networks = ring.network.copy()
    columns = {number: np.flatnonzero(networks == number) for number in set(networks.tolist()) - {NOBODY}}
    return [(number, own, len(own)) for number, own in columns.items()]
