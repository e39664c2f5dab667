"""Callbacks that end training."""

import math
from typing import Any

from pipeline.callbacks.base import BaseCallback
from pipeline.callbacks.evaluation import EvalCallback
from pipeline.config.arguments import number, whole_number
from pipeline.config.schema import Config
from pipeline.envs.recipe import Recipe
from pipeline.errors import ConfigError


class StopTrainingOnMaxEpisodes(BaseCallback):
    """Stops once all environments together have ended `max_episodes` episodes."""

    def __init__(self, max_episodes: int, verbose: int = 0) -> None:
        super().__init__(verbose)
        self.max_episodes = whole_number("max_episodes", max_episodes, least=1)

    def _on_step(self) -> bool:
        return self.agent.num_episodes < self.max_episodes


class EvaluationStopper(BaseCallback):
    """The base of callbacks that stop training by the scores of the `EvalCallback` that they are nested in."""

    def check_before_run(self, config: Config, recipe: Recipe) -> None:
        if not isinstance(self.parent, EvalCallback):
            raise ConfigError(
                f"{type(self).__name__} needs an EvalCallback as its parent. "
                "Nest it in one, or select it beside exactly one, as with +callbacks=eval."
            )

    @property
    def best_mean_reward(self) -> float:
        assert isinstance(self.parent, EvalCallback)
        return self.parent.best_mean_reward


class StopTrainingOnRewardThreshold(EvaluationStopper):
    """Stops once an evaluation's mean return reaches `reward_threshold`."""

    def __init__(self, reward_threshold: float, verbose: int = 0) -> None:
        super().__init__(verbose)
        self.reward_threshold = number("reward_threshold", reward_threshold)

    def _on_step(self) -> bool:
        return self.best_mean_reward < self.reward_threshold


class StopTrainingOnNoModelImprovement(EvaluationStopper):
    """After `min_evals`, stops when more than `max_no_improvement_evals` in a row bring no new best."""

    def __init__(self, max_no_improvement_evals: int, min_evals: int = 0, verbose: int = 1) -> None:
        super().__init__(verbose)
        self.max_no_improvement_evals = whole_number("max_no_improvement_evals", max_no_improvement_evals, least=0)
        self.min_evals = whole_number("min_evals", min_evals, least=0)

    def _init_callback(self) -> None:
        self.last_best_mean_reward = -math.inf
        self.no_improvement_evals = 0

    def checkpoint_state(self) -> Any:
        return self.last_best_mean_reward, self.no_improvement_evals

    def restore_checkpoint_state(self, state: Any) -> None:
        self.last_best_mean_reward, self.no_improvement_evals = state

    def _on_step(self) -> bool:
        if self.n_calls > self.min_evals:
            improved = self.best_mean_reward > self.last_best_mean_reward
            self.no_improvement_evals = 0 if improved else self.no_improvement_evals + 1
        self.last_best_mean_reward = self.best_mean_reward
        return self.no_improvement_evals <= self.max_no_improvement_evals
