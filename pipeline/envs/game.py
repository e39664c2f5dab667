"""Games: environments with several agents, parallel or turn-based, behind one Gymnasium interface."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from typing import Any, TypedDict

import gymnasium as gym
import numpy as np

from pipeline.envs.faults import Fault, read_reward
from pipeline.envs.masks import MASK_KEY
from pipeline.envs.roles import Roles, RoleSetting, assign_roles, require_shared_spaces
from pipeline.envs.scripts import Script, ScriptedAgents
from pipeline.envs.seeding import limited_seed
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
    """Return the learner's side, 0 or 1, in an episode of a two-sided game in which it has only one."""
    return episode_seed % 2


class Game(gym.Env, ABC):
    """A PettingZoo environment as a Gymnasium one whose observation is a `Turn`.

    An action is a dictionary with an entry for each acting agent, and a reward is the sum over all agents. The spaces
    are those of the first role. Snapshots store the instance attributes by name, so those cannot be renamed.
    """

    seeds: int | None = None  # the value of `env.seeds`

    names: tuple[Any, ...]  # the possible agents, but for those that a script plays
    roles: Roles  # of those agents

    def __init__(self, env: Any, roles: RoleSetting = None, scripts: Mapping[str, Script] | None = None) -> None:
        self.env = env
        self.seats = {name: seat for seat, name in enumerate(getattr(env, "possible_agents", ()))}
        if not self.seats:
            raise EnvError(f"{type(env).__name__} has no possible_agents. List every agent that can ever appear.")
        self._role_setting = roles
        everyones = assign_roles(list(self.seats), roles, self.spaces_of_agent)
        self._scripted = ScriptedAgents(scripts, everyones) if scripts else None
        self._read_spaces()
        self._was_reset = False
        self._idle_steps = 0
        self._has_checks = hasattr(getattr(env, "unwrapped", env), "replay_checks")
        self._live: dict[Hashable, None] = {}  # those that have appeared and not ended, in order

    @property
    def callback_env(self) -> Any:
        """The object that episode callbacks get as `env`."""
        return getattr(getattr(self.env, "unwrapped", self.env), "callback_env", self.env)

    def spaces_of_agent(self, name: Any) -> tuple[gym.Space, gym.Space]:
        return self.env.observation_space(name), self.env.action_space(name)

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
        if self._scripted:
            self._scripted.begin_episode(seed)
            self._scripted.play(turn, self.callback_env)
        if turn["over"]:
            raise Fault(0, "there are no agents after reset(). List those that are there in `agents`.")
        return turn, infos

    def step(self, action: Mapping[Any, Any]) -> tuple[Turn, float, bool, bool, dict[Any, Any]]:
        turn = _empty_turn()
        infos = dict[Any, Any]()
        self._step({**action, **self._scripted.actions} if self._scripted else action, turn, infos)
        self._finish_turn(turn, infos)
        if self._scripted:
            self._scripted.play(turn, self.callback_env)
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
        mask = info.get(MASK_KEY) if info else None
        if type(observation) is not np.ndarray and isinstance(observation, Mapping):  # the first test is far quicker
            mask = observation.get(MASK_KEY, mask)
            if self._is_unwrapped or name not in self._have_dict_spaces:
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
        scripted = self._scripted.scripts if self._scripted else ()
        self.names = tuple(name for name in self.seats if name not in scripted)
        everyones = assign_roles(list(self.seats), self._role_setting, self.spaces_of_agent)
        own = {role: tuple(name for name in agents if name not in scripted) for role, agents in everyones.items()}
        self.roles = {role: agents for role, agents in own.items() if agents}
        require_shared_spaces(self.roles, self.spaces_of_agent)
        self.observation_space, self.action_space = self.spaces_of_agent(next(iter(self.roles.values()))[0])
        # PettingZoo's tutorial returns {observation, action_mask}, with a space for only the first.
        self._have_dict_spaces = {
            name for name in self.seats if isinstance(self.env.observation_space(name), gym.spaces.Dict)
        }
        self._is_unwrapped = not self._have_dict_spaces  # stored snapshots have this attribute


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
