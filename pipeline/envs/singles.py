"""A group of ordinary environments, one object per agent."""

import copy
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pipeline.envs.calls import EnvCall
from pipeline.envs.faults import refuse_old_step, require_new_api
from pipeline.envs.group import EnvGroup, Observations, Outcome, make_call, read_numbers, require_usable_rewards
from pipeline.envs.masks import mask_fetcher


class Past(NamedTuple):
    """One environment's episode so far."""

    episode: int
    actions: np.ndarray  # [steps, action size], flat
    calls: list[tuple[int, EnvCall]]  # each with the step after which it came; below 0 is before the reset


class SingleEnvs(EnvGroup):
    """An environment that ended spends its next step on a reset, with a seed for that episode alone."""

    spare_rows = True

    def _build(self) -> None:
        super()._build()
        self._fetchers = [mask_fetcher(self._facts.mask_source, env) for env in self.envs]
        self._episodes = np.zeros(len(self.envs), np.int64)
        # What each environment does with its next action, so that the hot loop has no branch.
        self._moves: list[Callable[[Any], Any]] = [env.step for env in self.envs]
        self._marks = [agent + 1.0 for agent in self.numbers]

    def reset(self) -> Observations:
        return self.restore([Past(0, np.zeros((0, self._actions.size)), [])] * len(self.envs)).observations

    def restore(self, pasts: Sequence[Past]) -> Outcome:
        """Play each episode again as far as it had got. The rewards are the returns so far."""
        self._episodes[:] = [past.episode for past in pasts]
        seeds = self._randomness.episode_seeds(self._episodes)
        return self._outcome([self._replay(index, seeds[index], past) for index, past in enumerate(pasts)])

    def step(self, actions: np.ndarray) -> Outcome:
        results, cursor = [], self.cursor
        try:
            for cursor[0], move, action in zip(self._marks, self._moves, self._actions.each(actions), strict=True):
                results.append(move(action))
        except Exception as error:
            refuse_old_step(error)
            error.add_note(f"Raised by environment {self.numbers[len(results)]} ({self._recipe.name}).")
            raise
        cursor[0] = 0.0
        return self._outcome(results)

    def _replay(self, index: int, seed: int, past: Past) -> tuple[Any, float, Any, Any, Any]:
        env, calls = self.envs[index], defaultdict(list)
        for step, call in past.calls:
            calls[max(step, -1)].append(copy.deepcopy(call))  # the environment may keep an argument, and change it

        def catch_up(step: int) -> None:
            self._show_progress()
            for call in calls.get(step, ()):
                make_call(env, call)

        catch_up(-1)
        observation, total, terminated, truncated, info = self._restart(index, seed, None)
        for step, action in enumerate(self._actions.each(past.actions)):
            catch_up(step)
            observation, reward, terminated, truncated, info = env.step(action)
            total += np.asarray(reward, np.float64).item()
        return observation, total, terminated, truncated, info

    def _outcome(self, results: list[Any]) -> Outcome:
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
        return Outcome(self._observe(observations, infos, ended), reward, terminated, ended, infos.__getitem__)

    def _restart(self, index: int, seed: int, _ignored_action: Any) -> tuple[Any, float, bool, bool, Any]:
        env = self.envs[index]
        self._moves[index] = env.step
        observation, info = env.reset(seed=seed)
        return observation, 0.0, False, False, info

    def _observe(self, observations: Sequence[Any], infos: Sequence[Any], ended: np.ndarray) -> Observations:
        arrays = self._observations.stack(observations)
        if self._facts.mask_source is None:
            self._masks.require_none(infos[0])
            return Observations(arrays, None)
        masks = [
            None if over else fetch(observation, info)
            for fetch, observation, info, over in zip(self._fetchers, observations, infos, ended.tolist(), strict=True)
        ]
        return Observations(arrays, self._masks.stack(masks, ~ended))
