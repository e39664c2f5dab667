"""A group's shared memory: a ring of rollouts, and the slots in which its predictor answers.

The live row of the ring is the request to the predictor, and the learner reads finished rollouts from the same arrays.
What a row holds is not decided here: the caller gives a `RingLayout`.
"""

from dataclasses import dataclass, field

import numpy as np

from pipeline.transport.arena import Arena
from pipeline.transport.blocks import Arrays, Block, Layout
from pipeline.transport.caches import Cache, apply_updates
from pipeline.transport.semaphores import Channel, SemaphoreAddress

NOBODY = -1  # in `Ring.network`, a column that is not asking
_FLOAT = np.dtype(np.float32)
_LONG = np.dtype(np.int64)


@dataclass(frozen=True)
class RingLayout:
    """The arrays of a ring. But for `shared`, each field is given by its shape in one column."""

    rollouts: int  # how many the ring holds
    steps: int  # T; a rollout has T + 1 rows, and its last is the next one's first
    state_size: int
    inputs: Layout  # the fields of a row that the predictor reads
    records: Layout  # the other fields of a row
    outputs: Layout  # the slots, which the predictor writes
    carried: Layout = field(default_factory=dict)  # kept as each rollout ended, and once more as it is now
    shared: Layout = field(default_factory=dict)  # whole arrays, which the learner writes for the actor
    routed: bool = False  # whether each request names a network for each column
    caches: tuple[Cache, ...] = ()  # the parts of the state of which the slot "state" holds only the newest entry

    @property
    def row_fields(self) -> Layout:
        return {**self.inputs, **self.records}

    def arrays(self, columns: int) -> Layout:
        """Return the full shape of every array, by its name in the block."""
        sections = [
            ("carried/", (self.rollouts + 1, columns), self.carried),
            ("shared/", (), self.shared),
            ("rows/", (self.rollouts, self.steps + 1, columns), self.row_fields),
            ("slots/", (columns,), self.outputs),
        ]
        return {
            **{
                prefix + name: (leading + shape, dtype)
                for prefix, leading, fields in sections
                for name, (shape, dtype) in fields.items()
            },
            "initial_state": ((self.rollouts, columns, self.state_size), _FLOAT),
            "final_state": ((self.rollouts, columns, self.state_size), _FLOAT),
            "state": ((columns, self.state_size), _FLOAT),
            "network": ((columns,), _LONG),
            "request": ((3,), _LONG),  # the sequence number, the rollout and the row
            "reply": ((2,), _LONG),  # the sequence number and the version of the weights
        }


@dataclass(frozen=True)
class Columns:
    """Whose the columns of a ring are. The agents' come first, and then any that are not trained on."""

    envs: range  # global numbers
    agents: range  # global numbers
    untrained_per_env: int = 0

    def __len__(self) -> int:
        return len(self.agents) + self.untrained_per_env * len(self.envs)

    def of_env(self, env: int) -> list[int]:
        index = env - self.envs.start
        trained = len(self.agents) // len(self.envs)
        first_untrained = len(self.agents) + index * self.untrained_per_env
        return [
            *range(index * trained, (index + 1) * trained),
            *range(first_untrained, first_untrained + self.untrained_per_env),
        ]


@dataclass(frozen=True)
class Doorbells:
    """The semaphores on which a ring's three users sleep."""

    actor: SemaphoreAddress
    predictor: SemaphoreAddress
    learner: SemaphoreAddress


@dataclass(frozen=True)
class RingAddress:
    """All that a process needs to open a ring."""

    layout: RingLayout
    columns: Columns
    block: Block
    doorbells: Doorbells
    semaphores: tuple[SemaphoreAddress, ...]  # requests, replies, filled, free


def create_rings(arena: Arena, layout: RingLayout, groups: list[tuple[Columns, Doorbells]]) -> list[RingAddress]:
    blocks = arena.allocate(
        [layout.arrays(len(columns)) for columns, _ in groups],
        cure="lower topology.envs_per_actor, algo.rollout or algo.batch_size",
    )
    return [
        RingAddress(layout, columns, block, doorbells, tuple(arena.semaphore() for _ in range(4)))
        for (columns, doorbells), block in zip(groups, blocks, strict=True)
    ]


class Ring:
    """One process's view of a ring.

    The actor writes the rows, the states and the request. The predictor writes the slots and the reply, and while it
    holds a request it may correct `network`. The learner writes only `shared`.
    """

    def __init__(self, address: RingAddress) -> None:
        self.layout = address.layout
        self.columns = address.columns
        self.agents = address.columns.agents
        self.width = len(address.columns)
        self.column_agents = np.resize(self.agents, self.width)  # a column that is not trained on borrows a number

        arrays = address.block.open()
        self.rows = _section(arrays, "rows/")  # [rollouts, T + 1, columns, ...]
        self.slots = _section(arrays, "slots/")  # [columns, ...]
        self.carried = _section(arrays, "carried/")  # [rollouts + 1, columns, ...]
        self.shared = _section(arrays, "shared/")
        self.initial_state = arrays["initial_state"]  # [rollouts, columns, S], from before row 0
        self.final_state = arrays["final_state"]  # [rollouts, columns, S], from before row T
        self.state = arrays["state"]  # [columns, S], from before the live row
        self.network = arrays["network"]  # [columns], the number of the network that answers, or NOBODY
        self._request = arrays["request"]
        self._reply = arrays["reply"]

        requests, replies, filled, free = address.semaphores
        self.requests = Channel(requests, address.doorbells.predictor)
        self.replies = Channel(replies, address.doorbells.actor)
        self.filled = Channel(filled, address.doorbells.learner)
        self.free = Channel(free, address.doorbells.actor)

    @property
    def sequence_numbers(self) -> tuple[int, int]:
        """The numbers of the latest request and the latest reply. They differ while a request is open."""
        return int(self._request[0]), int(self._reply[0])

    def advance_state(self, columns: slice | np.ndarray) -> None:
        """Move some columns on to the states that the predictor has answered with."""
        apply_updates(self.state, self.slots["state"], self.layout.caches, columns)

    def answered_state(self, column: int) -> np.ndarray:
        """Return a copy of the state that the predictor has answered with, [S]."""
        state = self.state[column, None].copy()
        apply_updates(state, self.slots["state"][column, None], self.layout.caches, slice(None))
        return state[0]

    def rewire(self, address: RingAddress) -> None:
        """Send later requests to the predictor that `address` names."""
        self.requests = Channel(self.requests.address, address.doorbells.predictor)

    def request(self, rollout: int, row: int) -> None:
        """Ask for a prediction. Call it last: the predictor may read the row at once."""
        self._request[1:] = rollout, row
        self._request[0] += 1
        self.requests.send()

    def latest_request(self) -> tuple[int, int, int]:
        """Return the latest request's sequence number, rollout and row."""
        number, rollout, row = self._request.tolist()
        return number, rollout, row

    def take_request(self) -> bool:
        """Return whether a request is waiting. A restart can leave a token too many, so the sequence numbers decide."""
        while self.requests.take():
            if self._request[0] != self._reply[0]:
                return True
        return False

    def reply(self, number: int, version: int) -> None:
        """Hand the slots back to the actor."""
        self._reply[1] = version
        self._reply[0] = number
        self.replies.send()

    def take_reply(self) -> int | None:
        """Return the version of the weights that answered the latest request, or None while there is no answer."""
        while self.replies.take():
            number, version = self._reply.tolist()
            if number == self._request[0]:  # any other was asked by an actor that has since been replaced
                return version
        return None

    def post_again(self) -> None:
        """Make up for the token that a predictor may have held when it died."""
        if self._request[0] == self._reply[0]:
            self.replies.send()
        else:
            self.requests.send()


def _section(arrays: Arrays, prefix: str) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
