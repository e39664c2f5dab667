"""A group of ordinary environments, one object per agent."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from pipeline.envs.calls import EnvCall, Several
from pipeline.envs.faults import refuse_old_step, require_new_api
from pipeline.envs.group import EnvGroup, Outcome, Sight, read_numbers, require_usable_rewards
from pipeline.envs.masks import mask_fetcher


class SingleEnvs(EnvGroup):
    """An environment that ended spends its next step on a reset, with a seed for that episode alone."""

    spare_rows = True

    def _build(self) -> None:
        for index in self.agents:
            env = self._recipe.build_single(index)
            self._adopt(self._wrap(env, index) if self._wrap else env, index)
        self._fetchers = [mask_fetcher(self._facts.mask_source, env) for env in self.envs]
        self._episodes = np.zeros(len(self.envs), np.int64)
        # What each environment does with its next action, so that the hot loop has no branch.
        self._moves: list[Callable[[Any], Any]] = [env.step for env in self.envs]

    def reset(self) -> Sight:
        seeds = self._randomness.episode_seeds(self._episodes)
        observations, *_, infos = zip(*(self._restart(i, seed, None) for i, seed in enumerate(seeds)), strict=True)
        return self._sight(observations, infos, ended=np.zeros(len(seeds), bool))

    def step(self, actions: np.ndarray) -> Outcome:
        results: list[Any] = []
        try:
            # `extend` keeps what came before an exception, which tells whose it is.
            results.extend(map(operator.call, self._moves, self._actions.each(actions)))
        except Exception as error:
            refuse_old_step(error)
            error.add_note(f"Raised by environment {self.agents[len(results)]} ({self._recipe.name}).")
            raise
        try:
            observations, rewards, terminations, truncations, infos = zip(*results, strict=True)
        except (ValueError, TypeError):
            for result in results:
                require_new_api(result, "step")
            raise
        reward = read_numbers(rewards, np.float64, "reward")
        require_usable_rewards(reward)
        terminated = read_numbers(terminations, bool, "terminated")
        ended = terminated | read_numbers(truncations, bool, "truncated")
        if indices := ended.nonzero()[0].tolist():
            self._episodes += ended
            seeds = self._randomness.episode_seeds(self._episodes)
            for index in indices:
                self._moves[index] = partial(self._restart, index, seeds[index])
        return Outcome(self._sight(observations, infos, ended), reward, terminated, ended, infos.__getitem__)

    def call(self, call: EnvCall, chosen: set[int]) -> dict[int, Any]:
        results = {}
        for agent, env in zip(self.agents, self.envs, strict=True):
            if agent in chosen:
                result = call.apply(env)
                results[agent] = result[0] if isinstance(result, Several) else result
                if call.kind != "get" and hasattr(env, "note_call"):  # a replay must make it too
                    env.note_call(call)
        return results

    def _restart(self, index: int, seed: int, _ignored_action: Any) -> tuple[Any, float, bool, bool, Any]:
        env = self.envs[index]
        self._moves[index] = env.step
        observation, info = env.reset(seed=seed)
        return observation, 0.0, False, False, info

    def _sight(self, observations: Sequence[Any], infos: Sequence[Any], ended: np.ndarray) -> Sight:
        arrays = self._observations.stack(observations)
        if self._facts.mask_source is None:
            self._masks.require_none(infos[0])
            return Sight(arrays, None)
        masks = [
            None if over else fetch(observation, info)
            for fetch, observation, info, over in zip(self._fetchers, observations, infos, ended.tolist(), strict=True)
        ]
        return Sight(arrays, self._masks.stack(masks, ~ended))
