"""What the stored runs name in their files. It stands for a user's code, so add to it but change nothing."""

from functools import partial

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from pipeline.callbacks import BaseCallback


class Corridor(gym.Env):
    """Each step right pays `pay`, and the far end ends the episode. With `cursed_seed`, the second step raises."""

    observation_space, action_space = Box(-20, 20, (2,), np.float32), Discrete(2)

    def __init__(self, cursed_seed):
        self.cursed_seed, self.pay = cursed_seed, 1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cursed, self.place, self.steps = seed == self.cursed_seed, int(self.np_random.integers(3)), 0
        return self._observe(), {}

    def step(self, action):
        self.place, self.steps = self.place + 2 * int(action) - 1, self.steps + 1
        if self.cursed and self.steps == 2:
            raise RuntimeError("the floor gave way")
        return self._observe(), float(self.pay * action), self.place == 5, False, {"is_success": self.place == 5}

    def _observe(self):
        return np.array([self.place, self.np_random.integers(10)], np.float32)


gym.register("Corridor-v0", f"{__name__}:Corridor", max_episode_steps=9)


class Lights(gym.Env):
    """Random small images. An episode's length follows from its seed, whatever the continuous actions."""

    observation_space, action_space = Box(0, 255, (5, 5, 1), np.uint8), Box(-2, 2, (2,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.first_seed, self.steps_left = seed, 5 + seed % 7
        return self._observe(), {}

    def step(self, action):
        self.steps_left -= 1
        return self._observe(), float(action[0] > 0), self.steps_left == 0, False, {"seed": self.first_seed}

    def _observe(self):
        return self.np_random.integers(256, size=(5, 5, 1), dtype=np.uint8)


class Raise(BaseCallback):
    """A curriculum with state: after the first gradient step, and never again, the pay goes up."""

    raised = False

    def _on_step(self):
        if not self.raised:
            self.training_env.set_attr("pay", 3)
            self.raised = True
        return True

    def checkpoint_state(self):
        return {"raised": self.raised}

    def restore_checkpoint_state(self, state):
        self.raised = state["raised"]


class WithDepthImage(gym.ObservationWrapper):
    """Shows a one-element observation under "place", beside a small depth image that follows from it."""

    def __init__(self, env):
        super().__init__(env)
        self.observation_space = Dict(place=env.observation_space, depth=Box(0, 100, (2, 2), np.float32))

    def observation(self, observation):
        depth = np.abs(observation[0] + np.arange(4, dtype=np.float32)).reshape(2, 2)
        return {"place": observation, "depth": depth}


def corridors(num_envs, cursed_seed):
    """Return a vector environment of corridors."""
    return SyncVectorEnv([partial(_short_corridor, cursed_seed)] * num_envs, autoreset_mode=AutoresetMode.SAME_STEP)


def _short_corridor(cursed_seed):
    return gym.wrappers.TimeLimit(Corridor(cursed_seed), 9)


class Race:
    """A parallel game whose runners stop one after another. With `cursed_seed`, the second step raises."""

    possible_agents = ("red", "green", "blue")

    def __init__(self, cursed_seed=None):
        self.cursed_seed = cursed_seed

    def observation_space(self, agent):
        return Box(0, 50, (2,), np.float32)

    def action_space(self, agent):
        return Discrete(3)

    def reset(self, seed=None, options=None):
        self.cursed = seed == self.cursed_seed
        self.steps = 0
        self.agents = list(self.possible_agents)
        self.places = dict.fromkeys(self.agents, 0)
        self.last_steps = {"red": 3, "green": 6, "blue": 7 + seed % 5}
        return self._observe(), self._infos()

    def step(self, actions):
        self.steps += 1
        if self.cursed and self.steps == 2:
            raise RuntimeError("the floor gave way")
        for agent, action in actions.items():
            self.places[agent] += int(action)
        observations = self._observe()
        infos = self._infos()
        rewards = {agent: float(action) for agent, action in actions.items()}
        ended = {agent: self.steps == self.last_steps[agent] for agent in self.agents}
        terminations = {agent: ended[agent] and agent != "blue" for agent in self.agents}
        truncations = {agent: ended[agent] and agent == "blue" for agent in self.agents}
        self.agents = [agent for agent in self.agents if not ended[agent]]
        return observations, rewards, terminations, truncations, infos

    def close(self):
        pass

    def _observe(self):
        return {agent: np.array([self.places[agent], self.steps], np.float32) for agent in self.agents}

    def _infos(self):
        mask = np.array([self.steps % 2, 1, 1], np.int8)
        return {agent: {"action_mask": mask, "place": self.places[agent]} for agent in self.agents}


class Nim:
    """A turn-based game. Two players take one to three stones in turn, and whoever takes the last one wins."""

    possible_agents = ("first", "second")

    def observation_space(self, agent):
        return Box(0, 20, (1,), np.float32)

    def action_space(self, agent):
        return Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        self.agent_selection = "first"
        self.stones = 13 + seed % 5
        self.winner = None

    def agent_iter(self):
        while self.agents:
            yield self.agent_selection

    def last(self):
        over = self.winner is not None
        reward = 0.0
        if over:
            reward = 1.0 if self.agent_selection == self.winner else -1.0
        mask = np.arange(3) < max(self.stones, 1)
        return np.array([self.stones], np.float32), reward, over, False, {"action_mask": mask, "place": self.stones}

    def step(self, action):
        player = self.agent_selection
        self.agent_selection = "second" if player == "first" else "first"
        if self.winner is not None:
            self.agents.remove(player)
            return
        self.stones -= int(action) + 1
        if self.stones == 0:
            self.winner = player

    def close(self):
        pass
