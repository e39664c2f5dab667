"""A group's shared memory: a ring of rollouts, and the slots in which its predictor answers.

The live row of the ring is the request to the predictor, and the learner reads finished rollouts from the same arrays.
What a row holds is not decided here: the caller gives a `RingLayout`.

Each role of a game has a *section* of the ring, with arrays of its own. The sections share requests and rollouts.
"""

from dataclasses import dataclass, field

import numpy as np

from pipeline.transport.arena import Arena
from pipeline.transport.blocks import Arrays, Block, Layout
from pipeline.transport.caches import Cache, apply_updates
from pipeline.transport.semaphores import Channel, SemaphoreAddress

NOBODY = -1  # in `Ring.network`, a column that is not asking
TABLE_ENTRY = "table_entry"  # the input that holds the number of a row's entry in the `GameTable`
_FLOAT = np.dtype(np.float32)
_LONG = np.dtype(np.int64)


@dataclass(frozen=True)
class GameTable:
    """An input that is the same for all agents of a game, and is stored once. A row holds the number of its entry."""

    field: str  # among the inputs
    entries: int  # of one game in one rollout


@dataclass(frozen=True)
class RingLayout:
    """The arrays of a ring's first section. But for `shared`, each field is given by its shape in one column."""

    rollouts: int  # how many the ring holds
    steps: int  # T; a rollout has T + 1 rows, and its last is the next one's first
    state_size: int
    inputs: Layout  # the fields of a row that the predictor reads
    records: Layout  # the other fields of a row
    outputs: Layout  # the slots, which the predictor writes
    carried: Layout = field(default_factory=dict)  # kept as each rollout ended, and once more as it is now
    shared: Layout = field(default_factory=dict)  # the learner's to the actor: for each rollout, and the newest
    routed: bool = False  # whether each request names a network for each column
    caches: tuple[Cache, ...] = ()  # the parts of the state of which the slot "state" holds only the newest entry
    table: GameTable | None = None
    gaps: bool = False  # whether a game's column leaves a row unused after each episode
    further: tuple["RingLayout", ...] = ()  # the other sections

    @property
    def sections(self) -> tuple["RingLayout", ...]:
        return self, *self.further

    @property
    def row_fields(self) -> Layout:
        return {**self.inputs, **self.records}

    def arrays(self, columns: "Columns") -> Layout:
        """Return the full shape of every array, by its name in the block."""
        arrays: dict[str, tuple[tuple[int, ...], np.dtype]] = {
            "request": ((3,), _LONG),  # the sequence number, the rollout and the row
            "reply": ((1 + len(self.sections),), _LONG),  # the sequence number, and the version of each role's weights
        }
        for place, (section, own) in enumerate(zip(self.sections, columns.sections, strict=True)):
            arrays |= {f"{place}/{name}": array for name, array in section._own_arrays(len(own)).items()}
            if section.table:  # any sections that have one share it
                shape, dtype = section.inputs[section.table.field]
                arrays["table"] = (self.rollouts, section.table.entries, len(columns.envs), *shape), dtype
        return arrays

    def _own_arrays(self, columns: int) -> Layout:
        stored = {name: each for name, each in self.row_fields.items() if not self.table or name != self.table.field}
        groups = [
            ("carried/", (self.rollouts + 1, columns), self.carried),
            ("shared/", (self.rollouts + 1,), self.shared),
            ("rows/", (self.rollouts, self.steps + 1, columns), stored),
            ("slots/", (columns,), self.outputs),
        ]
        return {
            **{
                prefix + name: (leading + shape, dtype)
                for prefix, leading, fields in groups
                for name, (shape, dtype) in fields.items()
            },
            "initial_state": ((self.rollouts, columns, self.state_size), _FLOAT),
            "final_state": ((self.rollouts, columns, self.state_size), _FLOAT),
            "state": ((columns, self.state_size), _FLOAT),
            "network": ((columns,), _LONG),
        }


@dataclass(frozen=True)
class Columns:
    """Whose the columns of a ring's first section are. The agents' come first, and then any that are not trained on."""

    envs: range  # global numbers
    agents: range  # global numbers, among the agents of its role
    untrained_per_env: int = 0
    further: tuple["Columns", ...] = ()  # the other sections

    @property
    def sections(self) -> tuple["Columns", ...]:
        return self, *self.further

    @property
    def per_env(self) -> int:
        return len(self) // len(self.envs)

    def by_env(self) -> np.ndarray:
        """Return the columns of each environment, [envs, per_env]."""
        return np.array([self.of_env(env) for env in self.envs])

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
        [layout.arrays(columns) for columns, _ in groups],
        cure="lower topology.envs_per_actor, algo.rollout or algo.batch_size",
    )
    return [
        RingAddress(layout, columns, block, doorbells, tuple(arena.semaphore() for _ in range(4)))
        for (columns, doorbells), block in zip(groups, blocks, strict=True)
    ]


class _TableRows:
    """A `GameTable`, indexed as if each row held a copy of its entry."""

    def __init__(self, table: np.ndarray, entries: np.ndarray, columns: Columns) -> None:
        self._table = table  # [rollouts, entries, games, ...]
        self._entries = entries  # [rollouts, T + 1, columns]
        self._games = np.argsort(columns.by_env(), axis=None) // columns.per_env  # [columns]

    def __getitem__(self, key: tuple[int, int | slice, slice | np.ndarray]) -> np.ndarray:
        rollout, _, columns = key
        return self._table[rollout, self._entries[key], self._games[columns]]


class Section:
    """One process's view of one role's arrays.

    The actor writes the rows and the states. The predictor writes the slots, and while it holds a request it may
    correct `network`. The learner writes only `shared`.
    """

    def __init__(self, layout: RingLayout, columns: Columns, block: Arrays, place: int) -> None:
        self.layout = layout
        self.columns = columns
        self.agents = columns.agents
        self.width = len(columns)
        self.column_agents = np.resize(self.agents, self.width)  # a column that is not trained on borrows a number

        arrays = _under(block, f"{place}/")
        self.rows = _under(arrays, "rows/")  # [rollouts, T + 1, columns, ...]
        self.slots = _under(arrays, "slots/")  # [columns, ...]
        self.carried = _under(arrays, "carried/")  # [rollouts + 1, columns, ...]
        self.shared = _under(arrays, "shared/")  # [rollouts + 1, ...]
        self.initial_state = arrays["initial_state"]  # [rollouts, columns, S], from before row 0
        self.final_state = arrays["final_state"]  # [rollouts, columns, S], from before row T
        self.state = arrays["state"]  # [columns, S], from before the live row
        self.network = arrays["network"]  # [columns], the number of the network that answers, or NOBODY
        self.readable: dict[str, np.ndarray | _TableRows] = {**self.rows}  # by [rollout, rows, columns]
        if layout.table:
            self.table = block["table"]  # [rollouts, entries, games, ...]
            self.readable[layout.table.field] = _TableRows(self.table, self.rows[TABLE_ENTRY], columns)

    def advance_state(self, columns: slice | np.ndarray) -> None:
        """Move some columns on to the states that the predictor has answered with."""
        apply_updates(self.state, self.slots["state"], self.layout.caches, columns)

    def answered_state(self, column: int) -> np.ndarray:
        """Return a copy of the state that the predictor has answered with, [S]."""
        state = self.state[column, None].copy()
        apply_updates(state, self.slots["state"][column, None], self.layout.caches, slice(None))
        return state[0]


class Ring(Section):
    """One process's view of a ring. Most rings have one section, so a ring is also its own first section."""

    def __init__(self, address: RingAddress) -> None:
        arrays = address.block.open()
        super().__init__(address.layout, address.columns, arrays, 0)
        further = zip(address.layout.further, address.columns.further, strict=True)
        self._further = [Section(*each, arrays, place) for place, each in enumerate(further, start=1)]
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

    @property
    def sections(self) -> tuple[Section, ...]:
        return self, *self._further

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

    def reply(self, number: int, versions: list[int]) -> None:
        """Hand the slots back to the actor."""
        self._reply[1:] = versions
        self._reply[0] = number
        self.replies.send()

    def take_reply(self) -> list[int] | None:
        """Return the versions of the weights that answered the latest request, or None while there is no answer."""
        while self.replies.take():
            number, *versions = self._reply.tolist()
            if number == self._request[0]:  # any other was asked by an actor that has since been replaced
                return versions
        return None

    def post_again(self) -> None:
        """Make up for the token that a predictor may have held when it died."""
        if self._request[0] == self._reply[0]:
            self.replies.send()
        else:
            self.requests.send()


def _under(arrays: Arrays, prefix: str) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
