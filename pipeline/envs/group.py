"""A group of environments that are stepped together, whatever they are made of."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from pipeline.envs.actions import ActionCodec
from pipeline.envs.calls import EnvCall, PastCall, make_call
from pipeline.envs.cautions import training_reward_cautions
from pipeline.envs.faults import LARGEST_FLOAT32, Fault, require_finite
from pipeline.envs.game import TRAINING_REWARD, names_of
from pipeline.envs.masks import MaskReader
from pipeline.envs.observations import ObservationReader
from pipeline.envs.probe import EnvFacts, spaces_by_agent
from pipeline.envs.recipe import Recipe
from pipeline.envs.seeding import AgentRandomness
from pipeline.envs.spaces import same_layout
from pipeline.errors import EnvError

log = logging.getLogger(__name__)

_PER_AGENT = ("reward", "terminated", "truncated")
_SEVERAL_AGENTS = (
    " If there is one for each agent, wrap the environment as a PettingZoo ParallelEnv, so that each agent learns from "
    "its own reward. Or train one agent that acts for them all, on their sum: "
    "'env.wrappers=[{_target_: pipeline.envs.wrappers.SumRewards}]'"
)

Wrap = Callable[[Any, int], Any]  # takes an ordinary environment and its number, and returns the one to step


class Observations(NamedTuple):
    """The observations and action masks that the agents act on next."""

    leaves: list[np.ndarray]  # [agents, ...] each
    masks: np.ndarray | None  # [agents, choices] bool


class Outcome(NamedTuple):
    """The result of one step of a group. An agent whose last observation was a final one gets zeros."""

    observations: Observations
    rewards: np.ndarray  # [agents] float64
    terminated: np.ndarray  # [agents] bool
    ended: np.ndarray  # [agents] bool, terminated or truncated
    final_info: Callable[[int], dict[str, Any]]  # of an agent that ended
    # Set only if an episode was truncated in a group without spare rows, where `observations` begins the next episode.
    final_observations: list[np.ndarray] | None = None
    training_rewards: np.ndarray | None = None  # learnt from in place of `rewards`; set only if an info had one


class EnvSet:
    """Environments that one actor owns: by default, one object for each of `numbers`.

    `cursor[0]` changes with every call of an environment, so that another process can tell a slow actor from a hung
    one. While an ordinary environment steps, it is that environment's number plus 1. At other times it is 0 or less.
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
        """Build the environments. `owner` closes them."""
        self.numbers = numbers
        self.name = recipe.name
        self._recipe = recipe
        self._facts = facts
        self._owner = owner
        self._wrap = wrap
        self._randomness = AgentRandomness(seed, numbers)
        self._observations = ObservationReader(facts.observation_space)
        self._actions = ActionCodec(facts.action_space)
        self._masks = MaskReader(self._actions)
        self.cursor: Any = (np.zeros(1) if cursor is None else cursor).data  # a memoryview is faster to write to
        self.envs: list[Any] = []
        self._checked: set[int] = set()  # the places in `envs` of those whose spaces have been checked
        self._build()

    def call(self, call: EnvCall, chosen: Container[int]) -> dict[int, Any]:
        """Make a call on the environments of this set that are in `chosen`, and return the results by number."""
        results = {}
        for number, env in zip(self.numbers, self.envs, strict=True):
            if number in chosen:
                self._show_progress()
                results[number] = make_call(env, call)
        return results

    def repeat(self, calls: Iterable[PastCall], exactly: bool) -> None:
        """Make a curriculum's calls again. Unless `exactly`, one that fails is logged, so that the run can go on."""
        for past in calls:
            try:
                self.call(past.call.copy(), past.agents)
            except Exception as error:
                if exactly:
                    raise
                log.warning("A callback's earlier call of %s cannot be made again: %r", past.call.name, error)

    def warm_up(self) -> None:
        """Reset every environment once, because calls that are made again may need what a reset sets up."""
        for place, env in enumerate(self.envs):
            self._show_progress()
            # This reset begins no episode, so it goes past the wrapper that runs the episode callbacks.
            unhooked = env.env if hasattr(env, "note_call") else env
            unhooked.reset(seed=0)
            self._check_spaces(place)

    def _build(self) -> None:
        for index in self.numbers:
            env = self._recipe.build_single(index)
            self._add(self._wrap(env, index) if self._wrap else env, index)

    def _show_progress(self) -> None:
        """Change the cursor, without pointing it at an environment."""
        self.cursor[0] = min(self.cursor[0], 0) - 1

    def _check_spaces(self, place: int) -> None:
        """Compare an environment's spaces with environment 0's. Call it after a reset, which may rebuild them."""
        if place in self._checked:
            return
        self._checked.add(place)
        spaces = spaces_by_agent(self.envs[place])
        for facts in self._facts.by_role:
            observation_space, action_space = spaces[facts.names[0] if facts.names else None]
            # Actions are scaled to their bounds, so those must agree too.
            observations_fit = observation_space == facts.observation_space or same_layout(
                observation_space, facts.observation_space
            )
            if not observations_fit or action_space != facts.action_space:
                raise EnvError(
                    f"Environment {self.numbers[place]} of {self.name} has the spaces "
                    f"{observation_space, action_space}, and environment 0 has "
                    f"{facts.observation_space, facts.action_space}. Give them all the same."
                )

    def _add(self, env: Any, index: int) -> Any:
        """Add a new environment to the set, and check that it has the agents of environment 0."""
        self._show_progress()
        self._owner.callback(env.close)
        self.envs.append(env)
        names = names_of(env)
        if names != self._facts.names:
            raise EnvError(
                f"Environment {index} of {self._recipe.name} has the possible_agents {names}, and environment 0 has "
                f"{self._facts.names}. Give them all the same."
            )
        return env


class EnvGroup(EnvSet, ABC):
    """Environments with one agent each, which are stepped together.

    `reset` and `step` raise `Fault` if an environment returns something that it should not.
    """

    spare_rows: bool  # whether a final observation takes a step, and so a row of the rollout, of its own
    _has_announced = False

    @abstractmethod
    def reset(self) -> Observations:
        """Begin every environment's first episode."""

    @abstractmethod
    def step(self, actions: np.ndarray) -> Outcome:
        """Step every environment. `actions` are flat, [agents, action size]."""

    def _announce_training_reward(self) -> None:
        """Say that the infos' reward is learnt from, as an environment may use that key for something else."""
        if self._has_announced or self.numbers.start > 0:  # the first group speaks for all
            return
        self._has_announced = True
        log.info("The agent learns from info[%r] where a step has it. Returns are the plain reward's.", TRAINING_REWARD)
        for caution in training_reward_cautions(self.envs[0]):
            log.warning(caution)


def read_numbers(values: Sequence[Any] | np.ndarray, dtype: type, field: str) -> np.ndarray:
    """Return one number per agent as a new [agents] array. An array of one element counts as a number."""
    try:
        return np.array(values, dtype).reshape(len(values))
    except (ValueError, TypeError):
        numbers: np.ndarray = np.empty(len(values), dtype)
    for index, value in enumerate(values):
        try:
            numbers[index] = np.asarray(value, dtype).item()
        except (ValueError, TypeError):
            cure = _SEVERAL_AGENTS if isinstance(value, list | tuple | np.ndarray) and field in _PER_AGENT else ""
            raise Fault(index, f"{field} is {value!r}. It must be one value.{cure}") from None
    return numbers


def read_training_rewards(infos: Sequence[Any], rewards: np.ndarray) -> np.ndarray | None:
    """Return `rewards` with the training reward of each info that has one, or None if no info has."""
    if not any(TRAINING_REWARD in info for info in infos if info):
        return None
    field = f"info[{TRAINING_REWARD!r}]"
    given = [(info or {}).get(TRAINING_REWARD, reward) for info, reward in zip(infos, rewards, strict=True)]
    training_rewards = read_numbers(given, np.float64, field)
    require_usable_rewards(training_rewards, field)
    return training_rewards


def require_usable_rewards(rewards: np.ndarray, field: str = "reward") -> None:
    """Raise `Fault` for a reward that is not a finite float32."""
    if not np.abs(rewards).max() <= LARGEST_FLOAT32:
        with np.errstate(over="ignore"):
            require_finite(rewards.astype(np.float32), field)
