"""A group's shared memory: the ring of rollouts, and the slots in which its predictor answers.

A row holds what each agent saw, what it did, and what came of that. The live row is the request to the
predictor, and the learner reads finished rollouts from the same arrays.
"""

from dataclasses import dataclass

import numpy as np

from pipeline.transport.arena import Arena, Block, Layout
from pipeline.transport.semaphores import Channel

LOG_CELL_BYTES = 64
LINE_UP = 12  # places, which any number of opponents up to four can share equally
NOBODY = -1
DETAIL = "slot_detail_"
CARRY, OPEN = "carry_", "open_"  # prefixes of the names of a game's arrays
_FLOAT, _DOUBLE, _LONG, _BOOL = map(np.dtype, (np.float32, np.float64, np.int64, np.bool_))


@dataclass(frozen=True)
class RingShape:
    """What all the rings of a run have in common."""

    rollouts: int  # how many a ring holds
    steps: int  # T; a rollout has T + 1 rows, and its last is the next one's first
    observations: tuple[tuple[tuple[int, ...], np.dtype], ...]  # shape and dtype of each leaf
    action_size: int
    mask_size: int  # 0 without action masks
    state_size: int  # c and h of every LSTM, and the previous action and reward if the model takes them
    log_keys: int
    seats: int = 0  # of a game; 0 for environments with one agent
    opponents: bool = False  # one of the two is an opponent's, whose columns come after all the agents'
    feeds_reward: bool = False  # the actor writes each reward into the last place of the state
    details: tuple[tuple[str, tuple[int, ...]], ...] = ()  # more slots, only if someone asks: names and shapes

    @property
    def trained_seats(self) -> int:
        return max(1, self.seats - self.opponents)

    @property
    def observation_names(self) -> list[str]:
        return [f"observation{i}" for i in range(len(self.observations))]

    def request_fields(self) -> Layout:
        """Per agent, what the predictor reads from a row."""
        return {
            **dict(zip(self.observation_names, self.observations, strict=True)),
            "mask": ((self.mask_size,), _BOOL),  # the legal actions
            "noise": ((self.action_size,), _FLOAT),  # uniform in (0, 1); decides the sample
        }

    def row_fields(self) -> Layout:
        return {
            **self.request_fields(),
            "valid": ((), _BOOL),  # the environment really took this row's action
            "first": ((), _BOOL),  # memory is reset before this row
            "episode": ((), _LONG),  # the agent's count of them, from which their seeds come
            "action": ((self.action_size,), _FLOAT),
            "log_prob": ((), _FLOAT),
            "value": ((), _FLOAT),
            "version": ((), _LONG),  # of the weights that acted
            "reward": ((), _FLOAT),
            "terminated": ((), _BOOL),
            "ended": ((), _BOOL),  # terminated or truncated
            "next_value": ((), _FLOAT),  # the predictor's value of the observation that the step returned
            # These three hold something only where the episode ended.
            "episode_return": ((), _DOUBLE),
            "episode_length": ((), _LONG),
            "episode_log": ((self.log_keys,), np.dtype(f"S{LOG_CELL_BYTES}")),
            **({"taken_in": ((), _LONG)} if self.seats else {}),  # the rollout in which the action was taken
            # Where the episode ended: whom it was against, and 1, 0 or -1 for a win, a draw or a loss.
            **({"opponent": ((), _LONG), "outcome": ((), _LONG)} if self.opponents else {}),
        }

    def carry_fields(self) -> Layout:
        """Per column of a game, what goes from one rollout to the next. See `workers.seats`."""
        if not self.seats:
            return {}
        return {
            **{OPEN + name: field for name, field in self.row_fields().items()},
            "state_before": ((self.state_size,), _FLOAT),  # the open decision
            "total": ((), _DOUBLE),  # the return so far
            "length": ((), _LONG),
            "decisions": ((), _LONG),  # in all episodes; the counter of its noise
            "player": ((), _LONG),  # an opponent's number, or 0 for the learner's weights
            # The rest are the whole game's.
            "begun": ((), _BOOL),
            "game": ((), _LONG),  # the episode's number
            "began_in": ((), _LONG),  # the rollout of its reset
            "steps": ((), _LONG),
            "checksum": ((), _LONG),  # of its latest observations
        }

    def layout(self, agents: int) -> Layout:
        agents *= 1 + self.opponents
        rows, carried = (self.rollouts, self.steps + 1, agents), (self.rollouts + 1, agents)
        return {
            # As each rollout ended, and last of all as it is now.
            **{CARRY + name: (carried + shape, dtype) for name, (shape, dtype) in self.carry_fields().items()},
            "asking": ((agents,), _LONG),  # in a game: whose weights must answer each column, or NOBODY
            "line_up": ((LINE_UP,), _LONG),  # the opponents that new games draw from
            **{name: (rows + shape, dtype) for name, (shape, dtype) in self.row_fields().items()},
            "initial_state": ((self.rollouts, agents, self.state_size), _FLOAT),  # from before row 0
            "final_state": ((self.rollouts, agents, self.state_size), _FLOAT),  # from before row T
            "state": ((agents, self.state_size), _FLOAT),  # from before the live row
            "request": ((3,), _LONG),  # sequence number, the rollout's number, row
            "slot_action": ((agents, self.action_size), _FLOAT),
            "slot_log_prob": ((agents,), _FLOAT),
            "slot_value": ((agents,), _FLOAT),
            "slot_state": ((agents, self.state_size), _FLOAT),
            **{DETAIL + name: ((agents, *shape), _FLOAT) for name, shape in self.details},
            "reply": ((2,), _LONG),  # sequence number, weights' version
        }


@dataclass(frozen=True)
class Doorbells:
    actor: str
    predictor: str
    learner: str


@dataclass(frozen=True)
class RingAddress:
    """All that a process needs to open a ring."""

    shape: RingShape
    agents: range  # global numbers
    block: Block
    doorbells: Doorbells
    semaphores: tuple[str, ...]  # requests, replies, filled, free


def create_rings(arena: Arena, shape: RingShape, groups: list[tuple[range, Doorbells]]) -> list[RingAddress]:
    blocks = arena.allocate(
        [shape.layout(len(agents)) for agents, _ in groups],
        cure="lower topology.envs_per_actor, algo.rollout or algo.batch_size",
    )
    return [
        RingAddress(shape, agents, block, doorbells, tuple(arena.semaphore() for _ in range(4)))
        for (agents, doorbells), block in zip(groups, blocks, strict=True)
    ]


class Ring:
    """The actor writes the rows and `request`, the predictor the slots and `reply`. The learner, only `line_up`."""

    def __init__(self, address: RingAddress) -> None:
        self.shape, self.agents = address.shape, address.agents
        self.width = len(self.agents) * (1 + self.shape.opponents)  # columns
        self.envs = range(*(number // self.shape.trained_seats for number in (self.agents.start, self.agents.stop)))
        self.arrays = address.block.open()
        requests, replies, filled, free = address.semaphores
        self.requests = Channel(requests, address.doorbells.predictor)
        self.replies = Channel(replies, address.doorbells.actor)
        self.filled = Channel(filled, address.doorbells.learner)
        self.free = Channel(free, address.doorbells.actor)
        self._request, self._reply = self.arrays["request"], self.arrays["reply"]

    def rewire(self, address: RingAddress) -> None:
        """To another predictor."""
        self.requests = Channel(self.requests.name, address.doorbells.predictor)

    def columns_of(self, env: int) -> list[int]:
        """Its agents', and then its opponent's."""
        index, seats = env - self.envs.start, self.shape.trained_seats
        return [*range(index * seats, (index + 1) * seats), *[len(self.agents) + index] * self.shape.opponents]

    def prediction_for(self, column: int) -> dict[str, np.ndarray]:
        """A copy of its slots."""
        slots = {"value": "slot_value", "state": "slot_state"} | {name: DETAIL + name for name, _ in self.shape.details}
        return {name: self.arrays[slot][column].copy() for name, slot in slots.items()}

    def request(self, rollout: int, row: int) -> None:
        """Ask for a prediction. Call it last: the predictor may read the row at once."""
        self._request[1:] = rollout, row
        self._request[0] += 1
        self.requests.send()

    def open_request(self) -> tuple[int, int, int]:
        """Its sequence number, rollout and row."""
        number, rollout, row = self._request.tolist()
        return number, rollout, row

    def take_request(self) -> bool:
        """A restart can leave a token too many, so the sequence numbers decide."""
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
        """The version of the weights that answered the open request, or None while there is no answer."""
        while self.replies.take():
            number, version = self._reply.tolist()
            if number == self._request[0]:  # any other was asked by an actor that has since been replaced
                return version
        return None

    def post_again(self) -> None:
        """Make up for the token that a predictor may have held when it died."""
        (self.replies if self._request[0] == self._reply[0] else self.requests).send()
