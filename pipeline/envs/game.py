"""Games: environments with several agents, parallel or turn-based, behind one Gymnasium interface."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from typing import Any, TypedDict

import gymnasium as gym

from pipeline.envs.faults import Fault, read_reward
from pipeline.envs.masks import MASK_KEY
from pipeline.envs.seeding import limited_seed
from pipeline.envs.spaces import same_layout
from pipeline.errors import EnvError

TRAINING_REWARD = "training_reward"  # in a step's info: learnt from in place of the reward, which is still logged
CHECKED = "checked"  # in a step's info: what the environment's `replay_checks()` gave
_MOST_IDLE_STEPS = 100_000


class Turn(TypedDict):
    """A game's observation after a reset or a step. An agent in neither `acting` nor `ended` is waiting or absent."""

    acting: dict[Any, Any]  # the observations of those that must act now
    masks: dict[Any, Any]  # their action masks, each of which may be None
    rewards: dict[Any, float]
    training_rewards: dict[Any, float]  # of those whose info has one
    ended: dict[Any, Any]  # final observations; None where there was none
    truncated: list[Any]  # the agents in `ended` that were truncated
    over: bool


def training_reward(reward: float, info: Any) -> float:
    """Return the reward that a single agent learns from, given its step's reward and info."""
    if info and TRAINING_REWARD in info:
        return read_reward(info[TRAINING_REWARD], f"info[{TRAINING_REWARD!r}]")
    return reward


def is_game(env: Any) -> bool:
    """Return whether `env` has PettingZoo's interface, in which `action_space` is a method."""
    return not isinstance(env, gym.Env | gym.vector.VectorEnv) and callable(getattr(env, "action_space", None))


def names_of(env: Any) -> tuple[Any, ...]:
    """Return the possible agents of a `Game`, or an empty tuple for any other environment."""
    return env.unwrapped.names if isinstance(env.unwrapped, Game) else ()


def learners_seat(episode_seed: int) -> int:
    """Return the learner's seat, 0 or 1, in an episode of a two-player game in which it has only one."""
    return episode_seed % 2


class Game(gym.Env, ABC):
    """A PettingZoo environment as a Gymnasium one whose observation is a `Turn`.

    An action is a dictionary with an entry for each acting agent, and a reward is the sum over all agents. The spaces
    are those of one agent. Snapshots store the instance attributes by name, so those cannot be renamed.
    """

    seeds: int | None = None  # the value of `env.seeds`

    def __init__(self, env: Any) -> None:
        self.env = env
        self.names = tuple(getattr(env, "possible_agents", ()))
        if not self.names:
            raise EnvError(f"{type(env).__name__} has no possible_agents. List every agent that can ever appear.")
        self._read_spaces()
        self._was_reset = False
        self.seats = {name: seat for seat, name in enumerate(self.names)}
        self._idle_steps = 0
        self._has_checks = hasattr(getattr(env, "unwrapped", env), "replay_checks")
        self._live: dict[Hashable, None] = {}  # those that have appeared and not ended, in order

    @property
    def callback_env(self) -> Any:
        """The object that episode callbacks get as `env`."""
        return getattr(getattr(self.env, "unwrapped", self.env), "callback_env", self.env)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Turn, dict[Any, Any]]:
        turn = _empty_turn()
        infos = dict[Any, Any]()
        self._live = {}
        arguments: dict[str, Any] = {"seed": limited_seed(seed, self.seeds)}
        if options is not None:
            arguments["options"] = options
        result = self.env.reset(**arguments)
        if not self._was_reset:  # some environments rebuild their spaces in `reset`
            self._read_spaces()
            self._was_reset = True
        self._begin(result, turn, infos)
        self._finish_turn(turn, infos)
        if turn["over"]:
            raise Fault(0, "there are no agents after reset(). List those that are there in `agents`.")
        return turn, infos

    def step(self, action: Mapping[Any, Any]) -> tuple[Turn, float, bool, bool, dict[Any, Any]]:
        turn = _empty_turn()
        infos = dict[Any, Any]()
        self._step(action, turn, infos)
        self._finish_turn(turn, infos)
        truncated = turn["over"] and bool(turn["truncated"])
        terminated = turn["over"] and not truncated
        return turn, sum(turn["rewards"].values(), 0.0), terminated, truncated, infos

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    @abstractmethod
    def _begin(self, result: Any, turn: Turn, infos: dict[Any, Any]) -> None:
        """Fill in `turn` and `infos` after the environment's reset, which returned `result`."""

    @abstractmethod
    def _step(self, actions: Mapping[Any, Any], turn: Turn, infos: dict[Any, Any]) -> None:
        """Step the environment, and fill in `turn` and `infos`."""

    def _add_agent(self, turn: Turn, name: Any, observation: Any, terminated: Any, truncated: Any, info: Any) -> None:
        """Enter one agent into `turn`: as ended, as acting, or as waiting if it has no observation."""
        if name not in self.seats:
            raise Fault(0, f"the agent {name!r} is not in possible_agents. List every agent that can ever appear.")
        if isinstance(observation, Mapping) and MASK_KEY in observation:
            mask = observation[MASK_KEY]
        else:
            mask = (info or {}).get(MASK_KEY)
        if self._is_unwrapped and isinstance(observation, Mapping):
            observation = observation.get("observation", observation)
        if info and TRAINING_REWARD in info:
            turn["training_rewards"][name] = read_reward(info[TRAINING_REWARD], f"the {TRAINING_REWARD} of {name}")
        if terminated or truncated:
            self._live.pop(name, None)
            turn["ended"][name] = observation
            if not terminated:
                if observation is None:
                    raise Fault(0, f"{name} is truncated, with no final observation to bootstrap from. Give one.")
                turn["truncated"].append(name)
            return
        self._live[name] = None
        if observation is not None:
            turn["acting"][name] = observation
            turn["masks"][name] = mask

    def _finish_turn(self, turn: Turn, infos: dict[Any, Any]) -> None:
        """End the agents that have left without a flag, and refuse a game in which nobody ever acts."""
        present = set(self.env.agents)
        for name in [name for name in self._live if name not in present]:
            turn["masks"].pop(name, None)
            observation = turn["acting"].pop(name, None)
            self._add_agent(turn, name, observation, terminated=True, truncated=False, info=None)
        turn["over"] = not self._live
        self._idle_steps = 0 if turn["acting"] or turn["over"] else self._idle_steps + 1
        if self._idle_steps > _MOST_IDLE_STEPS:
            problem = f"none of {list(self._live)} has had an observation for {_MOST_IDLE_STEPS:,} steps."
            raise Fault(0, f"{problem} Give one to each that should act, and end those that are done.")
        if self._has_checks:
            infos[CHECKED] = getattr(self.env, "unwrapped", self.env).replay_checks()

    def _read_spaces(self) -> None:
        self.observation_space = self._shared_space("observation_space")
        self.action_space = self._shared_space("action_space")
        # PettingZoo's tutorial returns {observation, action_mask}, with a space for only the first.
        self._is_unwrapped = not isinstance(self.observation_space, gym.spaces.Dict)

    def _shared_space(self, kind: str) -> gym.Space:
        """Return the `observation_space` or `action_space` that all agents must share."""
        first, *others = [getattr(self.env, kind)(name) for name in self.names]
        for name, space in zip(self.names[1:], others, strict=True):
            # Actions are scaled to their bounds, so those must agree too.
            if not (space == first or (kind == "observation_space" and same_layout(space, first))):
                raise EnvError(
                    f"The agents share one policy, but the {kind} of {self.names[0]} is {first} and that of {name} is "
                    f"{space}. Pad them to one space with a wrapper (env.wrappers)."
                )
        return first


def _empty_turn() -> Turn:
    return {
        "acting": {},
        "masks": {},
        "rewards": {},
        "training_rewards": {},
        "ended": {},
        "truncated": [],
        "over": False,
    }
