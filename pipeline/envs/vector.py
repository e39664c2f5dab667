"""A group that is one vector environment, in any of Gymnasium's autoreset modes."""

from collections.abc import Container
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import iterate

from pipeline.envs.calls import EnvCall, PerEnvResults
from pipeline.envs.faults import Fault, require_new_api, seed_setting_noted
from pipeline.envs.game import TRAINING_REWARD
from pipeline.envs.group import (
    EnvGroup,
    Observations,
    Outcome,
    read_numbers,
    read_training_rewards,
    require_usable_rewards,
)
from pipeline.envs.masks import MASK_KEY, MaskSource, mask_fetcher
from pipeline.envs.unbatch import autoreset_mode, info_of
from pipeline.errors import EnvError


class VectorEnvs(EnvGroup):
    """A group that is stepped through one vector environment."""

    def _build(self) -> None:
        size = len(self.numbers)
        self._env: VectorEnv = self._add(self._recipe.build(self.numbers.start, size), self.numbers.start)
        self.spare_rows = self._facts.spare_rows
        if self._env.num_envs != size:
            raise EnvError(f"{self._recipe.name} built {self._env.num_envs} environments. It must build {size}.")
        self._fetch_masks = mask_fetcher(self._facts.mask_source, self._env)
        self._mode = autoreset_mode(self._env)
        self._resetting = np.zeros(size, bool)  # those whose next step is only a reset

    def reset(self) -> Observations:
        seed = self._randomness.episode_seeds(np.zeros(len(self.numbers), np.int64))[0]
        self._show_progress()
        with seed_setting_noted():
            batch, infos = self._env.reset(seed=seed)
        self._check_spaces(0)
        return self._observe(batch, infos, np.zeros(len(self.numbers), bool))

    def step(self, actions: np.ndarray) -> Outcome:
        self._show_progress()
        result = self._env.step(self._actions.batched(actions))
        require_new_api(result, "step")
        batch, rewards, terminations, truncations, infos = result
        reward = read_numbers(rewards, np.float64, "reward")
        terminated = read_numbers(terminations, bool, "terminated")
        ended = terminated | read_numbers(truncations, bool, "truncated")
        reward[self._resetting] = 0.0
        terminated[self._resetting] = False
        ended[self._resetting] = False
        require_usable_rewards(reward)
        truncated = ended & ~terminated
        final_observations = None
        final_infos = infos.get("final_info", infos)
        training_rewards = self._training_rewards(infos, final_infos, reward, ended)

        if self._mode is AutoresetMode.NEXT_STEP:
            if "final_obs" in infos:
                raise EnvError(
                    f"{self._recipe.name} returns info['final_obs'], so it resets in the same step. "
                    "Declare that: metadata['autoreset_mode'] = AutoresetMode.SAME_STEP."
                )
            self._resetting = ended
        elif self._mode is AutoresetMode.SAME_STEP:
            if truncated.any():
                final_observations = self._final_observations(infos, truncated)
        elif ended.any():
            if truncated.any():  # copied, as the reset may write into the same buffer
                final_observations = [leaf.copy() for leaf in self._observations.split(batch, terminated)]
            batch, infos = self._reset_some(ended, infos)
        observations = self._observe(batch, infos, terminated & self._resetting)
        return Outcome(
            observations,
            reward,
            terminated,
            ended,
            lambda i: info_of(final_infos, i),
            final_observations,
            training_rewards,
        )

    def call(self, call: EnvCall, chosen: Container[int]) -> dict[int, Any]:
        reached = [number in chosen for number in self.numbers]
        if not any(reached):
            return {}
        if call.kind != "get" and not all(reached):
            raise EnvError(f"{call.name} cannot reach only some of a vector environment. Leave out indices.")
        result = call.apply(self._env)
        if isinstance(result, PerEnvResults):
            return dict(zip(self.numbers, result, strict=True))
        return dict.fromkeys(self.numbers, result)

    def _training_rewards(
        self, infos: dict[str, Any], final_infos: dict[str, Any], rewards: np.ndarray, ended: np.ndarray
    ) -> np.ndarray | None:
        """Return the rewards to learn from, or None if they are the plain ones."""
        if TRAINING_REWARD not in infos and TRAINING_REWARD not in final_infos:
            return None
        keys = TRAINING_REWARD, f"_{TRAINING_REWARD}"
        ongoing = {key: infos[key] for key in keys if key in infos}
        final = {key: final_infos[key] for key in keys if key in final_infos}
        step_infos = [
            None if self._resetting[index] else info_of(final if over else ongoing, index)
            for index, over in enumerate(ended.tolist())
        ]
        training_rewards = read_training_rewards(step_infos, rewards)
        if training_rewards is not None:
            self._announce_training_reward()
        return training_rewards

    def _final_observations(self, infos: dict[str, Any], truncated: np.ndarray) -> list[np.ndarray]:
        """Return the final observations. An agent that was not truncated gets another's, which is never used."""
        first = int(truncated.argmax())
        if "final_obs" not in infos:
            raise Fault(first, "a truncated episode has no info['final_obs'] to bootstrap from. Provide it.")
        finals = [infos["final_obs"][index if cut else first] for index, cut in enumerate(truncated.tolist())]
        return self._observations.stack(finals)

    def _reset_some(self, ended: np.ndarray, step_infos: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """Reset the environments that have ended, and return the whole group's observation and info."""
        batch, infos = self._env.reset(options={"reset_mask": ended.copy()})
        if self._facts.mask_source is MaskSource.INFO:  # a partial reset's info says nothing of the others
            masks = [info_of(infos if over else step_infos, i).get(MASK_KEY) for i, over in enumerate(ended)]
            infos = {MASK_KEY: masks}
        return batch, infos

    def _observe(self, batch: Any, infos: dict[str, Any], terminal: np.ndarray) -> Observations:
        """Read a batch. `terminal` marks the agents whose observation in it is that of a terminating step."""
        size = len(self.numbers)
        arrays = self._observations.split(batch, terminal)
        source = self._facts.mask_source
        if source is None:
            self._masks.require_none(infos)
            return Observations(arrays, None)
        masks = self._fetch_masks(batch, infos)
        if source is MaskSource.OBSERVATION:
            masks = list(iterate(self._env.observation_space[MASK_KEY], masks))  # type: ignore[index]
        elif masks is None or isinstance(masks, dict):
            masks = [info_of(infos, index).get(MASK_KEY) for index in range(size)]
        return Observations(arrays, self._masks.stack(masks, ~self._resetting))
