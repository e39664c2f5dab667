"""Exchanges between ranks in work that is recorded. No graph can hold their waits, so a graph ends at each."""

import operator
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Protocol, TypeVar

from torch import Tensor

T = TypeVar("T")
Exchange = Callable[[], None]

_handler: ContextVar[Callable[[Exchange], None]] = ContextVar("handler", default=operator.call)


class Graph(Protocol):
    def replay(self) -> None:
        """Repeat the recorded operations on the same memory."""


def between_graphs(exchange: Callable[[Tensor], None]) -> Callable[[Tensor], None]:
    """Return a function that makes the exchange, which must work in place, and that recorded work may call."""
    return lambda tensor: _hand_over(partial(exchange, tensor))


def without_exchanges() -> AbstractContextManager[None]:
    """Leave the exchanges out. A rank records and checks its graphs when it needs to, and the others do not know."""
    return _handled_by(lambda exchange: None)


def record_in_parts(work: Callable[[], T], recording: Callable[[], AbstractContextManager[Graph]]) -> tuple[Graph, T]:
    """Record `work`, with a new `recording` after each exchange. Returns what repeats all of it, and its result."""
    steps: list[Callable[[], None]] = []
    with ExitStack() as part:

        def split(exchange: Exchange) -> None:
            part.close()
            steps.append(partial(_hand_over, exchange))
            steps.append(part.enter_context(recording()).replay)

        first = part.enter_context(recording())
        with _handled_by(split):
            result = work()
    return _Parts([first.replay, *steps]) if steps else first, result


class _Parts:
    def __init__(self, steps: list[Callable[[], None]]) -> None:
        self._steps = steps

    def replay(self) -> None:
        for step in self._steps:
            step()


def _hand_over(exchange: Exchange) -> None:
    _handler.get()(exchange)


@contextmanager
def _handled_by(handler: Callable[[Exchange], None]) -> Iterator[None]:
    token = _handler.set(handler)
    try:
        yield
    finally:
        _handler.reset(token)
