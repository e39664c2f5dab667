"""An environment with several agents, parallel or turn-based, as one whose observation is a turn."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from typing import Any, TypedDict

import gymnasium as gym

from pipeline.envs.faults import Fault, read_reward
from pipeline.envs.masks import MASK_KEY
from pipeline.envs.spaces import same_layout
from pipeline.errors import EnvError

TRAINING_REWARD = "training_reward"  # in an agent's info: learnt from in place of the reward, which is still logged
CHECKED = "checked"  # in a step's info: what the environment's `replay_checks()` gave
_MOST_IDLE_STEPS = 100_000


class Turn(TypedDict):
    """What a reset or a step leaves, by agent. One that is neither acting nor ended is waiting, or absent."""

    acting: dict[Any, Any]  # the observations of those that must act now
    masks: dict[Any, Any]  # theirs, or None
    rewards: dict[Any, float]
    training_rewards: dict[Any, float]  # of those whose info has one
    ended: dict[Any, Any]  # final observations; None where there was none
    truncated: list[Any]  # of those that ended
    over: bool


def is_game(env: Any) -> bool:
    return not isinstance(env, gym.Env | gym.vector.VectorEnv) and callable(getattr(env, "action_space", None))


def names_of(env: Any) -> tuple[Any, ...]:
    """Its possible agents; none unless it is a game."""
    return env.unwrapped.names if isinstance(env.unwrapped, Game) else ()


def learners_seat(episode_seed: int) -> int:
    """In a game against an opponent."""
    return episode_seed % 2


class Game(gym.Env, ABC):
    """An action is a dictionary for the acting agents, and a reward is the sum of all. The spaces are one agent's."""

    def __init__(self, env: Any) -> None:
        self.env, self.names = env, tuple(getattr(env, "possible_agents", ()))
        if not self.names:
            raise EnvError(f"{type(env).__name__} has no possible_agents. List every agent that can ever appear.")
        self.observation_space, self.action_space = self._shared("observation_space"), self._shared("action_space")
        self.seats = {name: seat for seat, name in enumerate(self.names)}
        self._idle_steps = 0
        # PettingZoo's tutorial returns {observation, action_mask}, with a space for only the first.
        self._is_unwrapped = not isinstance(self.observation_space, gym.spaces.Dict)
        self._has_checks = hasattr(getattr(env, "unwrapped", env), "replay_checks")
        self._live: dict[Hashable, None] = {}  # those that have appeared and not ended, in order

    @property
    def callback_env(self) -> Any:
        """What episode callbacks get as `env`."""
        return getattr(getattr(self.env, "unwrapped", self.env), "callback_env", self.env)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Turn, dict[Any, Any]]:
        turn, infos = _empty_turn(), dict[Any, Any]()
        self._live = {}
        self._reset({"seed": seed} if options is None else {"seed": seed, "options": options}, turn, infos)
        self._close_turn(turn, infos)
        if turn["over"]:
            raise Fault(0, "there are no agents after reset(). List those that are there in `agents`.")
        return turn, infos

    def step(self, action: Mapping[Any, Any]) -> tuple[Turn, float, bool, bool, dict[Any, Any]]:
        turn, infos = _empty_turn(), dict[Any, Any]()
        self._step(action, turn, infos)
        self._close_turn(turn, infos)
        cut = turn["over"] and bool(turn["truncated"])
        return turn, sum(turn["rewards"].values(), 0.0), turn["over"] and not cut, cut, infos

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    @abstractmethod
    def _reset(self, arguments: dict[str, Any], turn: Turn, infos: dict[Any, Any]) -> None: ...

    @abstractmethod
    def _step(self, actions: Mapping[Any, Any], turn: Turn, infos: dict[Any, Any]) -> None: ...

    def _note(self, turn: Turn, name: Any, observation: Any, terminated: Any, truncated: Any, info: Any) -> None:
        if name not in self.seats:
            raise Fault(0, f"the agent {name!r} is not in possible_agents. List every agent that can ever appear.")
        holds_mask = isinstance(observation, Mapping) and MASK_KEY in observation
        mask = (observation if holds_mask else info or {}).get(MASK_KEY)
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
            turn["acting"][name], turn["masks"][name] = observation, mask

    def _close_turn(self, turn: Turn, infos: dict[Any, Any]) -> None:
        present = set(self.env.agents)
        for name in [name for name in self._live if name not in present]:  # it has left without a flag
            turn["masks"].pop(name, None)
            self._note(turn, name, turn["acting"].pop(name, None), True, False, None)
        turn["over"] = not self._live
        self._idle_steps = 0 if turn["acting"] or turn["over"] else self._idle_steps + 1
        if self._idle_steps > _MOST_IDLE_STEPS:
            problem = f"none of {list(self._live)} has had an observation for {_MOST_IDLE_STEPS:,} steps."
            raise Fault(0, f"{problem} Give one to each that should act, and end those that are done.")
        if self._has_checks:
            infos[CHECKED] = getattr(self.env, "unwrapped", self.env).replay_checks()

    def _shared(self, kind: str) -> gym.Space:
        first, *others = spaces = [getattr(self.env, kind)(name) for name in self.names]
        for name, space in zip(self.names[1:], others, strict=True):
            # Actions are scaled to their bounds, so those must agree too.
            if not (space == first or (kind == "observation_space" and same_layout(space, first))):
                raise EnvError(
                    f"The agents share one policy, but the {kind} of {self.names[0]} is {first} and that of {name} is "
                    f"{space}. Pad them to one space with a wrapper (env.wrappers)."
                )
        return spaces[0]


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
