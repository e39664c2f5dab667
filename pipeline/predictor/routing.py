"""The predictor's routing step, from the columns of waiting requests to the networks that answer them."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import NamedTuple, Protocol

import numpy as np

from pipeline.accel.recording import Fallback
from pipeline.models.forward_pass import ForwardPass
from pipeline.transport.ring import NOBODY, Ring, Section


class Request(NamedTuple):
    """An actor's request for a prediction of one row of a ring."""

    ring: Ring
    number: int
    rollout: int
    row: int  # a game's is -1, the last of each section


class Part(NamedTuple):
    """Some columns of a request, and the rows that they take in a batch."""

    request: Request
    section: Section
    columns: slice | np.ndarray
    rows: slice | np.ndarray

    @property
    def size(self) -> int:
        return self.rows.stop - self.rows.start if isinstance(self.rows, slice) else len(self.rows)


class Route(NamedTuple):
    """One batch for one network."""

    forward: ForwardPass
    size: int  # rows, of which some may be padding
    parts: list[Part]
    completes: list[Request]  # those that have all of their answers after this batch
    versions: list[int]  # of each role's weights, for their replies


class Router(Protocol):
    """Owns a predictor's networks and their weights."""

    def route(self, requests: list[Request]) -> Iterator[Route]:
        """Yield batches, each of which is run before the next is asked for.

        `requests` are in the order in which they came. Any that no batch completes is offered again.
        """


RouterFactory = Callable[[list[Ring], ExitStack, Fallback], Router]  # it is pickled, and called in the predictor


def asking_columns(section: Section) -> dict[int, np.ndarray]:
    """Return the columns of a game's request by the number of the network that must answer them."""
    networks = section.network.copy()
    return {number: np.flatnonzero(networks == number) for number in sorted(set(networks.tolist()) - {NOBODY})}
