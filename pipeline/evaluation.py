"""Playing whole episodes with a policy, and scoring them."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from pipeline.envs.faults import Fault, require_new_api
from pipeline.envs.group import read_numbers, require_usable_rewards
from pipeline.envs.masks import find_mask_source, mask_fetcher
from pipeline.envs.probe import checked_reset, spaces_of
from pipeline.errors import EnvError
from pipeline.policy import Policy
from pipeline.runs.restore import require_spaces
from pipeline.trajectories.snapshot import AgentState

log = logging.getLogger(__name__)

MAX_EPISODE_STEPS = 100_000  # a greedy policy can loop for ever where there is no time limit


@dataclass
class Scores:
    returns: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    successes: list[bool | None] = field(default_factory=list)  # the final info's is_success

    def summary(self) -> dict[str, Any]:
        return {
            "episodes": len(self.returns),
            "mean_return": float(np.mean(self.returns)),
            "std_return": float(np.std(self.returns)),
            "returns": self.returns,
            "lengths": self.lengths,
        }


class Evaluation:
    """A policy on one environment."""

    def __init__(
        self,
        policy: Policy,
        sample: bool,
        max_steps: int = MAX_EPISODE_STEPS,
        render: bool = False,
        after_step: Callable[[], None] = lambda: None,
    ) -> None:
        self._policy, self._sample, self._max_steps, self._render = policy, sample, max_steps, render
        self._after_step = after_step
        self._state: np.ndarray | None = None

    def agent_state(self, at_start: bool) -> AgentState:
        """For episode callbacks."""
        policy = self._policy
        fresh = np.zeros(policy.config.model.state_size, np.float32)
        return AgentState(
            fresh if at_start or self._state is None else self._state, policy.sampling, policy.weights_version
        )

    def run(self, env: gym.Env, name: str, seeds: range) -> Scores:
        """One episode per seed, which serves the environment and the sampling."""
        require_spaces((self._policy.observation_space, self._policy.action_space), spaces_of(env))
        scores = Scores()
        for seed in seeds:
            scores.returns.append(0.0)
            scores.lengths.append(0)
            try:
                info = self._play(env, seed, scores)
            except Fault as fault:
                raise EnvError(f"{name}, step {scores.lengths[-1]} with seed {seed}: {fault}") from None
            scores.successes.append(bool(info["is_success"]) if "is_success" in info else None)
        return scores

    def _play(self, env: gym.Env, seed: int, scores: Scores) -> dict[str, Any]:
        """Gives the last info."""
        self._policy.seed(seed)
        observation, info = checked_reset(env, seed)
        fetch_mask = mask_fetcher(find_mask_source(env, env.observation_space, info), env)
        self._state, reward = None, 0.0
        for _ in range(self._max_steps):
            mask = fetch_mask(observation, info)
            action, _, self._state = self._policy.act(observation, self._state, self._sample, mask, reward)
            scores.lengths[-1] += 1
            require_new_api(result := env.step(action), "step")
            observation, raw_reward, terminated, truncated, info = result
            require_usable_rewards(rewards := read_numbers([raw_reward], np.float64, "reward"))
            scores.returns[-1] += (reward := rewards.item())
            self._after_step()
            if self._render:
                env.render()
            if terminated or truncated:
                return info
        log.warning("The episode with seed %d was cut off after %d steps.", seed, self._max_steps)
        return info
