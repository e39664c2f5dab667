"""Small games whose agents differ. No torch, as actors import this."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from pettingzoo import ParallelEnv

from tests.games.worlds import Duel, Relay


def vector(size):
    return Box(-np.inf, np.inf, (size,), np.float32)


class Signals(ParallelEnv):
    """The speaker sees a goal and says a word. Each listener hears it, and all are paid if it names the goal.

    The listeners are paid 10 more in any case, so that an average over roles would show.
    """

    metadata = {"name": "signals", "render_modes": ["rgb_array"]}  # noqa: RUF012
    possible_agents = ["speaker_0", "listener_0", "listener_1"]  # noqa: RUF012

    def observation_space(self, agent):
        return Discrete(2) if agent == "speaker_0" else vector(3)

    def action_space(self, agent):
        return Discrete(3) if agent == "speaker_0" else Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.word = list(self.possible_agents), None
        self.goal = int(np.random.default_rng(seed).integers(2))
        return {"speaker_0": self.goal}, {}

    def step(self, actions):
        if self.word is None:
            self.word = actions["speaker_0"]
            return {name: np.eye(3, dtype=np.float32)[self.word] for name in self.agents[1:]}, {}, {}, {}, {}
        right = {name: float(actions[name] == self.goal) for name in self.agents[1:]}
        rewards = {"speaker_0": np.mean(list(right.values()))} | {name: 10 + each for name, each in right.items()}
        self.agents = []
        return {}, rewards, dict.fromkeys(rewards, True), {}, {name: {"goal": self.goal} for name in rewards}

    def render(self):
        return np.full((40, 40, 3), 100 * self.goal, np.uint8)


class Office(ParallelEnv):
    """The workers act at each of 23 steps, and the boss at every tenth, with a continuous action.

    Each observation and the state hold the step, and noise that follows from the seed and the actions.
    """

    metadata = {"name": "office"}  # noqa: RUF012
    possible_agents = ["worker_0", "boss", "worker_1"]  # noqa: RUF012

    def observation_space(self, agent):
        return vector(3 if agent == "boss" else 2)

    def action_space(self, agent):
        return Box(-1, 1, (2,)) if agent == "boss" else Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents, self.steps, self.noise = list(self.possible_agents), 0, np.random.default_rng(seed).normal()
        return self.observe(self.agents), {}

    def observe(self, agents):
        return {name: np.float32([self.steps, self.noise, 7][: 3 if name == "boss" else 2]) for name in agents}

    def state(self):
        return np.float32([self.steps, self.noise, -self.noise])

    def step(self, actions):
        assert ("boss" in actions) == (self.steps % 10 == 0) and {"worker_0", "worker_1"} <= set(actions)
        self.steps += 1
        self.noise = self.noise / 2 + sum(np.sum(action) for action in actions.values()) / 10
        rewards = {name: -self.noise if name == "boss" else self.noise for name in self.agents}
        is_over = self.steps == 23
        observations = self.observe(name for name in self.agents if name != "boss" or is_over or self.steps % 10 == 0)
        self.agents = [] if is_over else self.agents
        return observations, rewards, {}, dict.fromkeys(rewards, is_over), {}


class CrashingOffice(Office):
    def step(self, actions):
        if self.steps == 12 and actions["worker_1"] == 2:
            raise RuntimeError(f"the printer jammed at {self.noise}")
        return super().step(actions)


class StatefulRelay(Relay):
    def state(self):
        return np.float32([self.steps, self.noise])


class StatefulDuel(Duel):
    def state(self):
        return np.float32([self.steps, self.noise])


class Lottery(ParallelEnv):
    """Both agents see nothing, and are paid a prize that only the state shows."""

    metadata = {"name": "lottery"}  # noqa: RUF012
    possible_agents = ["a", "b"]  # noqa: RUF012

    def observation_space(self, agent):
        return vector(1)

    def action_space(self, agent):
        return Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.prize = list(self.possible_agents), np.random.default_rng(seed).choice([-1.0, 1.0])
        return {name: np.zeros(1, np.float32) for name in self.agents}, {}

    def state(self):
        return np.float32([self.prize])

    def step(self, actions):
        self.agents = []
        return {}, dict.fromkeys(actions, self.prize), dict.fromkeys(actions, True), {}, {}


class Peek(gym.Env):
    """Pays `secret`, and 1 more for the action that `cue` names."""

    observation_space = Dict(cue=Discrete(2), secret=vector(1))
    action_space = Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = {"cue": self.np_random.integers(2), "secret": np.float32([self.np_random.choice([-2, 2])])}
        return self.seen, {}

    def step(self, action):
        return self.seen, float(self.seen["secret"][0] + (action == self.seen["cue"])), True, False, {}


class Tug(ParallelEnv):
    """Two reds pull against one blue for four steps, and `red_1` leaves after two. The side with more pulls wins 1."""

    metadata = {"name": "tug"}  # noqa: RUF012
    possible_agents = ["red_0", "blue_0", "red_1"]  # noqa: RUF012

    def __init__(self, unequal=False):
        self.unequal = unequal

    def observation_space(self, agent):
        return vector(2)

    def action_space(self, agent):
        return Discrete(3 if self.unequal and agent == "blue_0" else 2)

    def reset(self, seed=None, options=None):
        self.agents, self.steps, self.lead = list(self.possible_agents), 0, np.random.default_rng(seed).uniform(-2, 0)
        return self.observe(), {}

    def observe(self):
        return {name: np.float32([name.startswith("red"), self.lead]) for name in self.agents}

    def step(self, actions):
        self.steps += 1
        self.lead += sum(action if name.startswith("red") else -action for name, action in actions.items())
        won = np.sign(self.lead) * (self.steps == 4)
        rewards = {name: won if name.startswith("red") else -won for name in actions}
        ended = {name: self.steps == (2 if name == "red_1" else 4) for name in actions}
        self.agents = [name for name in self.agents if not ended[name]]
        return self.observe(), rewards, ended, {}, {}


def tell_the_goal(observation):
    return observation


def guess(observation, rng, agent, env):
    assert agent.startswith("listener") and isinstance(env, Signals)
    return int(rng.integers(2))


class Visitor(ParallelEnv):
    """The guard takes part in every `period`-th episode. Only the agent `masked` is given action masks."""

    metadata = {"name": "visitor"}  # noqa: RUF012
    possible_agents = ["runner", "guard"]  # noqa: RUF012

    def __init__(self, masked="guard", period=2):
        self.masked, self.period, self.episodes = masked, period, 0

    def observation_space(self, agent):
        return vector(1)

    def action_space(self, agent):
        return Discrete(2 if agent == "runner" else 3)

    def reset(self, seed=None, options=None):
        self.episodes += 1
        self.agents = ["runner"] if self.episodes % self.period else ["runner", "guard"]
        mask = {"action_mask": np.ones(self.action_space(self.masked).n, np.int8)}
        infos = {name: mask if name == self.masked else {} for name in self.agents}
        return {name: np.zeros(1, np.float32) for name in self.agents}, infos

    def step(self, actions):
        self.agents = []
        return {}, dict.fromkeys(actions, 1.0), dict.fromkeys(actions, True), {}, {}


def stand_still(observation):
    return 0
