"""A group of ordinary environments, one object per agent."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pipeline.envs.calls import BEFORE_RESET, CallReplay, EnvCall
from pipeline.envs.faults import refuse_old_step, require_new_api, seed_setting_noted
from pipeline.envs.game import TRAINING_REWARD
from pipeline.envs.group import (
    EnvGroup,
    Observations,
    Outcome,
    read_numbers,
    read_training_rewards,
    require_usable_rewards,
)
from pipeline.envs.masks import mask_fetcher


class Past(NamedTuple):
    """One environment's episode so far."""

    episode: int
    actions: np.ndarray  # [steps, action size], flat
    calls: list[tuple[int, EnvCall]]  # each with the step after which it came; below 0 is before the reset


class SingleEnvs(EnvGroup):
    """A group of ordinary environments, stepped one after another.

    An environment whose episode has ended spends its next step on a reset, with a seed for that episode alone
    unless `EnvFacts.seed_once` is set.
    """

    spare_rows = True

    def _build(self) -> None:
        super()._build()
        self._mask_fetchers = [mask_fetcher(self._facts.mask_source, env) for env in self.envs]
        self._seeds_each_episode = [not self._facts.seed_once or hasattr(env, "note_call") for env in self.envs]
        self._episodes = np.zeros(len(self.envs), np.int64)
        # What each environment does with its next action, so that the hot loop has no branch.
        self._steppers: list[Callable[[Any], Any]] = [env.step for env in self.envs]
        self._cursor_values = [number + 1.0 for number in self.numbers]

    def reset(self) -> Observations:
        start = Past(episode=0, actions=np.zeros((0, self._actions.size)), calls=[])
        return self.restore([start] * len(self.envs)).observations

    def restore(self, pasts: Sequence[Past]) -> Outcome:
        """Play each episode again as far as it had got. The rewards are the returns so far."""
        self._episodes[:] = [past.episode for past in pasts]
        seeds = self._randomness.episode_seeds(self._episodes)
        return self._outcome([self._replay(index, seeds[index], past) for index, past in enumerate(pasts)])

    def step(self, actions: np.ndarray) -> Outcome:
        results = []
        cursor = self.cursor
        try:
            for cursor_value, step, action in zip(
                self._cursor_values, self._steppers, self._actions.each(actions), strict=True
            ):
                cursor[0] = cursor_value
                results.append(step(action))
        except Exception as error:
            refuse_old_step(error)
            error.add_note(f"Raised by environment {self.numbers[len(results)]} ({self._recipe.name}).")
            raise
        cursor[0] = 0.0
        return self._outcome(results)

    def _replay(self, index: int, seed: int, past: Past) -> tuple[Any, float, Any, Any, Any]:
        """Play one episode again. Return its last step's result, with the return so far in place of the reward."""
        env = self.envs[index]
        calls = CallReplay(env, past.calls)
        self._show_progress()
        calls.advance_to(BEFORE_RESET)
        with seed_setting_noted():
            observation, total, terminated, truncated, info = self._begin_episode(index, seed, None)
        self._check_spaces(index)
        for step, action in enumerate(self._actions.each(past.actions)):
            self._show_progress()
            calls.advance_to(step)
            observation, reward, terminated, truncated, info = env.step(action)
            total += np.asarray(reward, np.float64).item()
        return observation, total, terminated, truncated, info

    def _outcome(self, results: list[Any]) -> Outcome:
        """Check and stack the environments' results, and make a reset the next step of each that has ended."""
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
        indices = ended.nonzero()[0].tolist()
        if indices:
            self._episodes += ended
            seeds = self._randomness.episode_seeds(self._episodes)
            for index in indices:
                seed = seeds[index] if self._seeds_each_episode[index] else None
                self._steppers[index] = partial(self._begin_episode, index, seed)
        training_rewards = read_training_rewards(infos, reward) if any(infos) else None
        if training_rewards is not None:
            self._announce_training_reward()
        observed = self._observe(observations, infos, terminated, ended)
        return Outcome(observed, reward, terminated, ended, infos.__getitem__, training_rewards=training_rewards)

    def _begin_episode(self, index: int, seed: int | None, _ignored_action: Any) -> tuple[Any, float, bool, bool, Any]:
        """Reset one environment in place of a step, and return the result in the form of a step's."""
        env = self.envs[index]
        self._steppers[index] = env.step
        observation, info = env.reset(seed=seed)
        if info and TRAINING_REWARD in info:  # no action has earned it
            info = {key: value for key, value in info.items() if key != TRAINING_REWARD}
        return observation, 0.0, False, False, info

    def _observe(
        self, observations: Sequence[Any], infos: Sequence[Any], terminated: np.ndarray, ended: np.ndarray
    ) -> Observations:
        arrays = self._observations.stack_final(observations, terminated)
        if self._facts.mask_source is None:
            self._masks.require_none(infos[0])
            return Observations(arrays, None)
        masks = [
            None if over else fetch(observation, info)
            for fetch, observation, info, over in zip(
                self._mask_fetchers, observations, infos, ended.tolist(), strict=True
            )
        ]
        return Observations(arrays, self._masks.stack(masks, ~ended))
