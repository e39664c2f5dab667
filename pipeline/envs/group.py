"""A group of environments that are stepped together, whatever they are made of."""

import copy
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from pipeline.envs.actions import ActionCodec
from pipeline.envs.calls import EnvCall, PastCall, Several
from pipeline.envs.faults import LARGEST_FLOAT32, Fault, require_finite
from pipeline.envs.game import names_of
from pipeline.envs.masks import MaskReader
from pipeline.envs.observations import ObservationReader
from pipeline.envs.probe import EnvFacts, spaces_of
from pipeline.envs.recipe import Recipe
from pipeline.envs.seeding import AgentRandomness
from pipeline.errors import EnvError

log = logging.getLogger(__name__)

Wrap = Callable[[Any, int], Any]  # from an ordinary environment and its number to the one that is stepped


class Observations(NamedTuple):
    """What the agents act on next."""

    leaves: list[np.ndarray]  # [agents, ...] each
    masks: np.ndarray | None  # [agents, choices] bool


class Outcome(NamedTuple):
    """What one step of the group gave. An agent whose row was a final observation gets zeros."""

    observations: Observations
    rewards: np.ndarray  # [agents] float64
    terminated: np.ndarray  # [agents] bool
    ended: np.ndarray  # [agents] bool, terminated or truncated
    final_info: Callable[[int], dict[str, Any]]  # of an agent that ended
    # Only without spare rows, and only if an episode was truncated: `observations` has the next episode already.
    final_observations: list[np.ndarray] | None = None


class EnvSet:
    """Environments that one actor owns, by default one object for each of `numbers`.

    `cursor[0]` changes with every call of an environment, so that another process can tell slow from hung. During a
    step of an ordinary environment it is that one's number plus 1, and at other times 0 or less.
    """

    def __init__(
        self,
        recipe: Recipe,
        facts: EnvFacts,
        numbers: range,
        seed: int,
        owner: ExitStack,
        wrap: Wrap | None = None,
        cursor: np.ndarray | None = None,
    ) -> None:
        """Builds the environments, and leaves their closing to `owner`."""
        self.numbers, self.name = numbers, recipe.name
        self._recipe, self._facts, self._owner, self._wrap = recipe, facts, owner, wrap
        self._randomness = AgentRandomness(seed, numbers)
        self._observations = ObservationReader(facts.observation_space)
        self._actions = ActionCodec(facts.action_space)
        self._masks = MaskReader(self._actions)
        self.cursor: Any = (np.zeros(1) if cursor is None else cursor).data  # several times as fast as the array
        self.envs: list[Any] = []
        self._build()

    def call(self, call: EnvCall, chosen: Container[int]) -> dict[int, Any]:
        """Results by environment, for those of `chosen` that are here."""
        results = {}
        for number, env in zip(self.numbers, self.envs, strict=True):
            if number in chosen:
                self._show_progress()
                results[number] = make_call(env, call)
        return results

    def repeat(self, calls: Iterable[PastCall], exactly: bool) -> None:
        """Make a curriculum's calls again. One that no longer works must not keep a run from going on."""
        for _, call, agents in calls:
            try:
                self.call(copy.deepcopy(call), agents)  # the environment may keep an argument, and change it
            except Exception as error:
                if exactly:
                    raise
                log.warning("A callback's earlier call of %s cannot be made again: %r", call.name, error)

    def warm_up(self) -> None:
        """Calls were first made on environments that had been reset, and may need what a reset sets up."""
        for env in self.envs:
            self._show_progress()
            (env.env if hasattr(env, "note_call") else env).reset(seed=0)  # which is no episode for the callbacks

    def _build(self) -> None:
        for index in self.numbers:
            env = self._recipe.build_single(index)
            self._adopt(self._wrap(env, index) if self._wrap else env, index)

    def _show_progress(self) -> None:
        self.cursor[0] = min(self.cursor[0], 0) - 1

    def _adopt(self, env: Any, index: int) -> Any:
        self._show_progress()
        self._owner.callback(env.close)
        self.envs.append(env)
        if spaces_of(env) != (self._facts.observation_space, self._facts.action_space):
            raise EnvError(
                f"Environment {index} of {self._recipe.name} has the spaces {spaces_of(env)}, and environment 0 "
                f"has {self._facts.observation_space, self._facts.action_space}. Give them all the same."
            )
        if (names := names_of(env)) != self._facts.names:
            raise EnvError(
                f"Environment {index} of {self._recipe.name} has the possible_agents {names}, and environment 0 has "
                f"{self._facts.names}. Give them all the same."
            )
        return env


class EnvGroup(EnvSet, ABC):
    """One agent per environment. `reset` and `step` raise `Fault` for what one should not have returned."""

    spare_rows: bool

    @abstractmethod
    def reset(self) -> Observations: ...

    @abstractmethod
    def step(self, actions: np.ndarray) -> Outcome:
        """`actions` is [agents, action size], flat."""


def make_call(env: Any, call: EnvCall) -> Any:
    result = call.apply(env)
    if call.kind != "get" and hasattr(env, "note_call"):  # a replay must make it too
        env.note_call(call)
    return result[0] if isinstance(result, Several) else result


def read_numbers(values: Sequence[Any] | np.ndarray, dtype: type, field: str) -> np.ndarray:
    """One number per agent -> a new [agents] array. An array of one element counts as a number."""
    try:
        return np.array(values, dtype).reshape(len(values))
    except (ValueError, TypeError):
        numbers: np.ndarray = np.empty(len(values), dtype)
    for index, value in enumerate(values):
        try:
            numbers[index] = np.asarray(value, dtype).item()
        except (ValueError, TypeError):
            raise Fault(index, f"{field} is {value!r}. It must be one value.") from None
    return numbers


def require_usable_rewards(rewards: np.ndarray) -> None:
    if not np.abs(rewards).max() <= LARGEST_FLOAT32:
        with np.errstate(over="ignore"):
            require_finite(rewards.astype(np.float32), "reward")
