"""PettingZoo's two interfaces as games. They are recognised by their members, so it need not be installed."""

import copy
from collections.abc import Mapping
from typing import Any

from pipeline.envs.faults import Fault, read_reward, require_new_api
from pipeline.envs.game import Game, Turn

_AEC_TABLES = "_cumulative_rewards", "terminations", "truncations"


def as_game(env: Any) -> Game:
    return TurnBasedGame(env) if hasattr(env, "agent_iter") else ParallelGame(env)


class ParallelGame(Game):
    def _reset(self, arguments: dict[str, Any], turn: Turn, infos: dict[Any, Any]) -> None:
        require_new_api(result := self.env.reset(**arguments), "reset")
        observations, given = result
        infos |= given
        for name in self.env.agents:
            self._note(turn, name, observations.get(name), False, False, given.get(name))

    def _step(self, actions: Mapping[Any, Any], turn: Turn, infos: dict[Any, Any]) -> None:
        require_new_api(result := self.env.step(dict(actions)), "step")
        observations, rewards, terminations, truncations, given = result
        infos |= given
        for name in {**self._live, **dict.fromkeys(self.env.agents)}:
            terminated, truncated = terminations.get(name), truncations.get(name)
            # Some list an agent long after it has ended.
            if name in self._live or (name in observations and not (terminated or truncated)):
                turn["rewards"][name] = read_reward(rewards.get(name, 0.0), f"the reward of {name}")
                self._note(turn, name, observations.get(name), terminated, truncated, given.get(name))


class TurnBasedGame(Game):
    """A step is one agent's move, and the steps that retire the agents that it has ended."""

    def _reset(self, arguments: dict[str, Any], turn: Turn, infos: dict[Any, Any]) -> None:
        self.env.reset(**arguments)
        self._pass_on(turn, infos)

    def _step(self, actions: Mapping[Any, Any], turn: Turn, infos: dict[Any, Any]) -> None:
        self.env.step(actions[self.env.agent_selection])
        for name in [name for name in self._live if name not in self.env.agents]:  # it gets no last turn to be paid in
            reward, terminated, truncated = (getattr(self.env, table, {}).get(name, 0) for table in _AEC_TABLES)
            turn["rewards"][name], cut = read_reward(reward, f"the reward of {name}"), truncated and not terminated
            self._note(turn, name, self.env.observe(name) if cut else None, not cut, cut, None)
        self._pass_on(turn, infos)

    def _pass_on(self, turn: Turn, infos: dict[Any, Any]) -> None:
        while self.env.agents:
            if (name := self.env.agent_selection) in turn["ended"]:
                raise Fault(0, f"{name} is still selected after its last step(None). Call self._was_dead_step(action).")
            observation, reward, terminated, truncated, infos[name] = self.env.last()
            turn["rewards"][name] = read_reward(reward, f"the reward of {name}")
            self._note(turn, name, observation, terminated, truncated, infos[name])
            if name not in turn["ended"]:
                return
            if truncated:  # its observation is needed after the step that retires it
                turn["ended"][name] = copy.deepcopy(observation)
            self.env.step(None)
