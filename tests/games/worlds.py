"""Small PettingZoo games whose every row says whose it is. No torch, as actors import this."""

from pathlib import Path

import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import AECEnv, ParallelEnv

SPACE, CHOICES = Box(-np.inf, np.inf, (3,), np.float32), Discrete(4)


class Spaces:
    metadata = {"name": "toy"}  # noqa: RUF012
    wind = 0.0

    def observation_space(self, agent):
        return SPACE

    def action_space(self, agent):
        return CHOICES

    def observe(self, agent):
        """Its seat, the game's step, and noise that follows from the seed and the actions."""
        return np.array([self.possible_agents.index(agent), self.steps, self.noise + self.wind], np.float32)

    def blow(self, more):
        self.wind += more


class Relay(Spaces, ParallelEnv):
    """`early` ends at step 2 and `late` joins at step 4. At step 7, `late` terminates and `steady` is truncated.

    A step pays 10 times its number, plus the action.
    """

    possible_agents = ["early", "steady", "late"]  # noqa: RUF012

    def reset(self, seed=None, options=None):
        self.agents, self.steps, self.noise = ["early", "steady"], 0, np.random.default_rng(seed).normal()
        return {agent: self.observe(agent) for agent in self.agents}, {agent: {} for agent in self.agents}

    def step(self, actions):
        assert sorted(actions) == sorted(self.agents), f"{self.agents} are there, and {list(actions)} got actions"
        if self.steps == 5 and Path("crash").exists() and actions["late"] == 3:
            raise RuntimeError(f"the baton fell at {self.noise}")
        self.steps += 1
        self.noise = self.noise / 2 + sum(actions.values()) / 10
        seen = self.agents + ["late"] * (self.steps == 4)
        rewards = {agent: 10 * self.steps + actions[agent] if agent in actions else 0 for agent in seen}
        terminated = {agent: (agent, self.steps) in (("early", 2), ("late", 7)) for agent in seen}
        truncated = {agent: (agent, self.steps) == ("steady", 7) for agent in seen}
        self.agents = [agent for agent in seen if not (terminated[agent] or truncated[agent])]
        infos = {agent: {"seat": self.possible_agents.index(agent)} for agent in seen}
        return {agent: self.observe(agent) for agent in seen}, rewards, terminated, truncated, infos


class Duel(Spaces, AECEnv):
    """The players move in `order`. A move pays 10 times its action, and the last wins 1 from the other player."""

    possible_agents = ["a", "b"]  # noqa: RUF012

    def __init__(self, order="abab", truncates=False):
        self.order, self.truncates = order, truncates

    def reset(self, seed=None, options=None):
        self.agents, self.steps, self.noise = list(self.possible_agents), 0, np.random.default_rng(seed).normal()
        self.rewards, self._cumulative_rewards = dict.fromkeys(self.agents, 0), dict.fromkeys(self.agents, 0)
        self.terminations, self.truncations = dict.fromkeys(self.agents, False), dict.fromkeys(self.agents, False)
        self.infos, self.agent_selection = {agent: {} for agent in self.agents}, self.order[0]

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            return self._was_dead_step(action)
        if self.steps == 2 and Path("crash").exists() and action == 3:
            raise RuntimeError(f"the baton fell at {self.noise}")
        self.steps += 1
        self.noise = self.noise / 2 + action / 10
        self._cumulative_rewards[mover] = 0
        self.rewards = {agent: 10 * action * (agent == mover) for agent in self.agents}
        if self.steps == len(self.order):
            (self.truncations if self.truncates else self.terminations).update(a=True, b=True)
            self.rewards = {agent: paid + (1 if agent == mover else -1) for agent, paid in self.rewards.items()}
        self.agent_selection = self.order[self.steps % len(self.order)]
        return self._accumulate_rewards()


class Recall(Spaces, ParallelEnv):
    """Each agent is shown a cue of its own, and is paid for giving it three steps later."""

    possible_agents = ["a", "b"]  # noqa: RUF012

    def reset(self, seed=None, options=None):
        self.agents, self.steps = list(self.possible_agents), 0
        self.cues = dict(zip(self.agents, np.random.default_rng(seed).integers(2, size=2).tolist(), strict=True))
        return {agent: self.observe(agent) for agent in self.agents}, {}

    def observe(self, agent):
        return np.array([(2 * self.cues[agent] - 1) * (self.steps == 0), self.steps, 0], np.float32)

    def step(self, actions):
        self.steps += 1
        over, seen = self.steps == 3, self.agents
        self.agents = [] if over else seen
        rewards = {agent: float(over and actions[agent] == self.cues[agent]) for agent in seen}
        return {agent: self.observe(agent) for agent in seen}, rewards, dict.fromkeys(seen, over), {}, {}


class Lopsided(Relay):
    def action_space(self, agent):
        return Discrete(9) if agent == "late" else CHOICES


class Poisoned(Relay):
    def observe(self, agent):
        return super().observe(agent) * (np.nan if (agent, self.steps) == ("late", 5) else 1)


class Lingering(Relay):
    """Goes on listing the agents that have ended, and has no `options`."""

    def reset(self, seed=None):
        return super().reset(seed)

    def step(self, actions):
        self.agents = list(actions)
        result = super().step(actions)
        self.agents = sorted({"early", "steady", *self.agents})
        return result


class Abrupt(Duel):
    """Ends as a parallel game would, with no last turns."""

    def step(self, action):
        super().step(action)
        if self.terminations["a"]:
            self.agents = []


class Tutorial(Duel):
    """Its space leaves out the mask that comes with each observation, as in PettingZoo's tutorial."""

    def observe(self, agent):
        return {"observation": super().observe(agent), "action_mask": np.array([1, 0, 0, 0])}
