"""PettingZoo's two interfaces as games. They are recognised by their members, so it need not be installed."""

import copy
from collections.abc import Mapping
from typing import Any

from pipeline.envs.faults import Fault, read_reward, require_new_api
from pipeline.envs.game import Game, Turn


def as_game(env: Any) -> Game:
    """Wrap a PettingZoo environment in the `Game` that fits its interface."""
    return TurnBasedGame(env) if hasattr(env, "agent_iter") else ParallelGame(env)


class ParallelGame(Game):
    """A game with PettingZoo's parallel interface."""

    def _begin(self, result: Any, turn: Turn, infos: dict[Any, Any]) -> None:
        require_new_api(result, "reset")
        observations, agent_infos = result
        infos |= agent_infos
        for name in self.env.agents:
            self._add_agent(
                turn, name, observations.get(name), terminated=False, truncated=False, info=agent_infos.get(name)
            )

    def _step(self, actions: Mapping[Any, Any], turn: Turn, infos: dict[Any, Any]) -> None:
        result = self.env.step(dict(actions))
        require_new_api(result, "step")
        observations, rewards, terminations, truncations, agent_infos = result
        infos |= agent_infos
        for name in {**self._live, **dict.fromkeys(self.env.agents)}:
            terminated = terminations.get(name)
            truncated = truncations.get(name)
            # Some environments list an agent long after it has ended.
            if name in self._live or (name in observations and not (terminated or truncated)):
                turn["rewards"][name] = read_reward(rewards.get(name, 0.0), f"the reward of {name}")
                self._add_agent(turn, name, observations.get(name), terminated, truncated, agent_infos.get(name))


class TurnBasedGame(Game):
    """A game with PettingZoo's AEC interface.

    One step is one agent's move, followed by the `step(None)` of each agent that the move has ended.
    """

    def _begin(self, result: Any, turn: Turn, infos: dict[Any, Any]) -> None:
        self._advance_to_next_move(turn, infos)

    def _step(self, actions: Mapping[Any, Any], turn: Turn, infos: dict[Any, Any]) -> None:
        self.env.step(actions[self.env.agent_selection])
        for name in [name for name in self._live if name not in self.env.agents]:
            self._end_removed_agent(turn, name)
        self._advance_to_next_move(turn, infos)

    def _end_removed_agent(self, turn: Turn, name: Any) -> None:
        """End an agent that the environment has removed at once, so that `last()` will never give its reward."""
        reward = getattr(self.env, "_cumulative_rewards", {}).get(name, 0)
        terminated = getattr(self.env, "terminations", {}).get(name, False)
        truncated = getattr(self.env, "truncations", {}).get(name, False)
        turn["rewards"][name] = read_reward(reward, f"the reward of {name}")
        if truncated and not terminated:
            self._add_agent(turn, name, self.env.observe(name), terminated=False, truncated=True, info=None)
        else:
            self._add_agent(turn, name, None, terminated=True, truncated=False, info=None)

    def _advance_to_next_move(self, turn: Turn, infos: dict[Any, Any]) -> None:
        """Step past the agents that have ended, until one must act or none is left."""
        while self.env.agents:
            name = self.env.agent_selection
            if name in turn["ended"]:
                raise Fault(0, f"{name} is still selected after its last step(None). Call self._was_dead_step(action).")
            observation, reward, terminated, truncated, info = self.env.last()
            infos[name] = info
            turn["rewards"][name] = read_reward(reward, f"the reward of {name}")
            self._add_agent(turn, name, observation, terminated, truncated, info)
            if name not in turn["ended"]:
                return
            if truncated:  # its observation is needed after step(None), which may overwrite it
                turn["ended"][name] = copy.deepcopy(observation)
            self.env.step(None)
