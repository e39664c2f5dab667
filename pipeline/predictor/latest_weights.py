"""The usual router, whose networks act with the newest weights that the learner has published."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

from pipeline.accel.recording import Fallback
from pipeline.actor.seating import Seating
from pipeline.predictor.network import Network, NetworkSpec
from pipeline.predictor.routing import Part, Request, Route, asking_columns
from pipeline.transport.ring import Ring
from pipeline.transport.weights import WeightsAddress, WeightsMailbox


class LatestWeightsRouter:
    """Routes each column to a numbered network of its role: 0 is the policy, and the others are the seating's."""

    def __init__(
        self,
        rings: list[Ring],
        owner: ExitStack,
        fallback: Fallback,
        *,
        policies: list[tuple[NetworkSpec, WeightsAddress]],  # by role
        max_batch: int,
        seating: Seating,
    ) -> None:
        self._widths = {ring: sum(section.width for section in ring.sections) for ring in rings}
        widths = self._widths.values()
        self._capacity = max(min(max_batch, sum(widths)), *widths)  # a request is never split
        smallest = min(len(ring.columns.envs) for ring in rings)
        self._policies = []
        self._find_frozen = []
        for (spec, _), section in zip(policies, rings[0].sections, strict=True):
            capacity = self._capacity * section.width // self._widths[rings[0]]
            build = partial(Network, spec, section.layout, capacity, smallest, fallback)
            self._policies.append(build())
            self._find_frozen.append(seating.frozen_networks(spec.role, build))
        self._mailboxes = [WeightsMailbox(address) for _, address in policies]

    def route(self, requests: list[Request]) -> Iterator[Route]:
        """Answer the oldest requests that fit in one batch, without waiting for more."""
        if not self._refresh():
            return
        chosen = self._oldest_that_fit(requests)
        # A request in which no column is asking still needs its reply.
        by_network = self._parts_by_network(chosen) or {(0, 0): []}
        for count, ((role, number), parts) in enumerate(by_network.items(), start=1):
            network = self._find_frozen[role](number) if number else None
            if number and network is None:
                for part in parts:
                    part.section.network[part.columns] = 0  # the actor learns who really answered
            forward = (network or self._policies[role]).forward
            completes = chosen if count == len(by_network) else []
            versions = [policy.version for policy in self._policies]
            yield Route(forward, sum(part.size for part in parts), parts, completes, versions)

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
            size += self._widths[request.ring]
            if size > self._capacity:
                return requests[:count]
        return requests

    def _parts_by_network(self, requests: list[Request]) -> dict[tuple[int, int], list[Part]]:
        """Return the parts by role and number."""
        by_network: dict[tuple[int, int], list[Part]] = defaultdict(list)
        sizes: dict[tuple[int, int], int] = defaultdict(int)
        for request in requests:
            for role, section in enumerate(request.ring.sections):
                asking = asking_columns(section) if section.layout.routed else {0: slice(None)}
                for number, columns in asking.items():
                    start = sizes[role, number]
                    sizes[role, number] += section.width if isinstance(columns, slice) else len(columns)
                    by_network[role, number].append(Part(request, section, columns, slice(start, sizes[role, number])))
        return by_network
