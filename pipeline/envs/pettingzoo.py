"""PettingZoo's two interfaces as games. They are recognised by their members, so it need not be installed."""

import copy
from collections.abc import Mapping
from typing import Any

from pipeline.envs.calls import layers_of
from pipeline.envs.faults import Fault, read_reward, require_new_api
from pipeline.envs.game import Game, Turn
from pipeline.envs.roles import RoleSetting
from pipeline.envs.scripts import Script


def as_game(env: Any, roles: RoleSetting = None, scripts: Mapping[str, Script] | None = None) -> Game:
    """Wrap a PettingZoo environment in the `Game` that fits its interface."""
    if hasattr(env, "agent_iter"):
        return TurnBasedGame(env, roles, scripts)
    for layer in layers_of(env):
        if type(layer).__name__ == "turn_based_aec_to_parallel_wrapper":
            return ConvertedTurnBasedGame(env, roles, scripts, layer.aec_env)
    return ParallelGame(env, roles, scripts)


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


class ConvertedTurnBasedGame(ParallelGame):
    """A game inside `turn_based_aec_to_parallel`, which shows all agents but takes the action of only one."""

    def __init__(self, env: Any, roles: RoleSetting, scripts: Mapping[str, Script] | None, turn_based: Any) -> None:
        super().__init__(env, roles, scripts)
        self._turn_based = turn_based

    def _add_agent(self, turn: Turn, name: Any, observation: Any, terminated: Any, truncated: Any, info: Any) -> None:
        is_waiting = not (terminated or truncated) and name != self._turn_based.agent_selection
        super()._add_agent(turn, name, None if is_waiting else observation, terminated, truncated, info)


class TurnBasedGame(Game):
    """A game with PettingZoo's AEC interface.

    One step is one agent's move, followed by the `step(None)` of each agent that the move has ended.
    """

    def _begin(self, result: Any, turn: Turn, infos: dict[Any, Any]) -> None:
        self._advance_to_next_move(turn, infos)

    def _step(self, actions: Mapping[Any, Any], turn: Turn, infos: dict[Any, Any]) -> None:
        if actions:  # nobody acts in the turn after which the environment has begun again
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
            observation, reward, terminated, truncated, info = self.env.last()
            if name in turn["ended"]:
                if terminated or truncated:
                    problem = f"{name} is still selected after its last step(None)."
                    raise Fault(0, f"{problem} Call self._was_dead_step(action).")
                # The environment has begun again, as MultiEpisodeEnv does. The agent joins in the next turn.
                self._live[name] = None
                return
            infos[name] = info
            turn["rewards"][name] = read_reward(reward, f"the reward of {name}")
            self._add_agent(turn, name, observation, terminated, truncated, info)
            if name not in turn["ended"]:
                return
            if truncated:  # its observation is needed after step(None), which may overwrite it
                turn["ended"][name] = copy.deepcopy(observation)
            self.env.step(None)
