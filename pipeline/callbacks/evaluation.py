"""Evaluation during a run, in a process of its own."""

import math
import secrets
import shutil
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pipeline.callbacks.base import BaseCallback
from pipeline.callbacks.best_model import BestModel
from pipeline.callbacks.eval_env import evaluation_recipe
from pipeline.callbacks.evaluation_history import EvaluationHistory
from pipeline.callbacks.events import EventCallback, Every
from pipeline.config.arguments import flag, optional_path, whole_number
from pipeline.config.schema import MAX_EPISODE_STEPS, Config
from pipeline.envs.recipe import Recipe
from pipeline.runs.folder import UNSCORED_PREFIX, RunFolder

if TYPE_CHECKING:
    from pipeline.evaluation import Scores

_MOST_WAITING = 3  # with more evaluations than this pending, training waits


class _Pending(NamedTuple):
    """An evaluation that has been asked for, and whose scores have not been taken in."""

    steps: int
    checkpoint: Path  # the weights that are being scored
    scores: Future


class EvalCallback(EventCallback):
    """Scores the weights every `eval_freq` steps, on episodes with the seeds 0, 1, 2 and so on.

    With `asynchronous=False`, training waits for each score. An episode is cut off after `max_steps`. `warn` and
    `close_env_at_end` are accepted for OpenRL's configurations, and change nothing.
    """

    def __init__(
        self,
        eval_env: Any = None,
        callbacks_on_new_best: Any = None,
        callbacks_after_eval: Any = None,
        n_eval_episodes: int = 5,
        eval_freq: int = 10_000,
        log_path: str | Path | None = None,
        best_model_save_path: str | Path | None = None,
        deterministic: bool = True,
        render: bool = False,
        asynchronous: bool = True,
        verbose: int = 1,
        warn: bool = True,
        stop_logic: str = "OR",
        close_env_at_end: bool = True,
        max_steps: int = MAX_EPISODE_STEPS,
    ) -> None:
        super().__init__(verbose)
        self.eval_env = eval_env
        self.callbacks_on_new_best = self.adopt(callbacks_on_new_best, stop_logic)
        self.callbacks_after_eval = self.adopt(callbacks_after_eval, stop_logic)
        self._stoppers = self.adopt(None, stop_logic)
        self.n_eval_episodes = whole_number("n_eval_episodes", n_eval_episodes, least=1)
        self.max_steps = whole_number("max_steps", max_steps, least=1)
        self.eval_freq = whole_number("eval_freq", eval_freq, least=0)
        self.log_path = optional_path("log_path", log_path)
        self.best_model_save_path = optional_path("best_model_save_path", best_model_save_path)
        self.deterministic = flag("deterministic", deterministic)
        self.render = flag("render", render)
        self.asynchronous = flag("asynchronous", asynchronous)
        self.best_mean_reward = -math.inf
        self.last_mean_reward = -math.inf
        self._pending: deque[_Pending] = deque()

    def adopt_stoppers(self, stoppers: Sequence[BaseCallback]) -> None:
        """Set the stoppers that run after every evaluation, in place of those of an earlier run."""
        self._stoppers.callbacks = list(stoppers)
        self._stoppers.set_parent(self)

    def check_before_run(self, config: Config, recipe: Recipe) -> None:
        self._recipe = evaluation_recipe(self.eval_env, config.env, recipe)

    def _init_callback(self) -> None:
        self._folder = RunFolder(self.agent.run_dir)
        self._every = Every(self.eval_freq, self)
        self._history = EvaluationHistory(self._folder, self.log_path, self.agent.identity)
        self._best_model = BestModel(self._folder, self.best_model_save_path, self.agent.identity)
        if self.num_time_steps:
            self._history.read()
            self._best_model.read(dict(self._history.mean_returns))
            self._history.cut(self.num_time_steps)
        means = [mean for _, mean in self._history.mean_returns] or [-math.inf]
        self.best_mean_reward = max(means)
        self.last_mean_reward = means[-1]
        # Children act on a score when it comes, which in a deterministic run must not depend on timing.
        has_children = any(children.nested_callbacks for children in self.nested_callbacks)
        self._waits = not self.asynchronous or (self.agent.config.deterministic and has_children)
        self._unscored = self._folder.path / f"{UNSCORED_PREFIX}{secrets.token_hex(4)}"
        self._has_warned_of_waiting = False
        if self.eval_freq:
            self._score = self.agent.start_evaluator(
                self._recipe, self.n_eval_episodes, not self.deterministic, self.render, self.max_steps
            )

    def _on_step(self) -> bool:
        if self._every.is_due():
            try:
                path = self.agent.save(self._unscored / f"{self.n_calls}.safetensors")
            except OSError as error:
                self.logger.warning("The evaluation at %d steps is left out: %s.", self.num_time_steps, error.strerror)
            else:
                self._pending.append(_Pending(self.num_time_steps, path, self._score(path)))
        if (
            len(self._pending) > _MOST_WAITING
            and not self._pending[0].scores.done()
            and not self._has_warned_of_waiting
        ):
            self._has_warned_of_waiting = True
            self.logger.warning("Training is waiting for evaluations. Raise eval_freq or lower n_eval_episodes.")
        return self.collect_background(wait=self._waits)

    def _collect_background(self, wait: bool) -> bool:
        go_on = True
        while self._pending and (wait or len(self._pending) > _MOST_WAITING or self._pending[0].scores.done()):
            scores = self.agent.wait_for(self._pending[0].scores)
            pending = self._pending.popleft()
            if not self._take_in(pending, scores):
                go_on = False
        return super()._collect_background(wait) and go_on

    def _on_training_end(self) -> None:
        self._history.flush()
        if self._pending:  # only after a signal or a failure, which leave no time for them
            due = ", ".join(str(pending.steps) for pending in self._pending)
            self.logger.warning("The run ended before the evaluations at these steps were done: %s.", due)
        self._pending.clear()
        shutil.rmtree(self._unscored, ignore_errors=True)

    def _take_in(self, pending: _Pending, scores: "Scores") -> bool:
        """Save and log one evaluation's scores, and trigger the children. Return whether training goes on."""
        self.last_mean_reward = float(np.mean(scores.returns))
        is_best = self.last_mean_reward > self.best_mean_reward
        if is_best:
            self.best_mean_reward = self.last_mean_reward
        self._best_model.offer(pending.checkpoint, pending.steps, self.last_mean_reward)
        self._history.add(pending.steps, scores)
        pending.checkpoint.unlink()
        self._log(pending.steps, scores, is_best)
        if is_best and not self.callbacks_on_new_best.on_step():
            return False
        children_go_on = self.callbacks_after_eval.on_step()
        stoppers_go_on = self._stoppers.on_step()
        return children_go_on and stoppers_go_on

    def _log(self, steps: int, scores: "Scores", is_best: bool) -> None:
        metrics: dict[str, Any] = {"steps": steps}
        for name, values in (("episode_reward", scores.returns), ("episode_length", scores.lengths)):
            metrics |= {name: np.mean(values), f"{name}_std": np.std(values)}
        if self._history.has_successes:
            metrics["success_rate"] = np.mean(list(map(bool, scores.successes)))
        for role, own in scores.roles.items():
            metrics[f"roles/{role}/episode_reward"] = np.mean(own.returns)
        self.agent.record({f"Eval/{name}": value for name, value in metrics.items()}, now=True)
        if self.verbose:
            spread = metrics["episode_reward_std"]
            note = ", the best so far" if is_best else ""
            note += "".join(f"; {role}: {np.mean(own.returns):,.2f}" for role, own in scores.roles.items())
            self.logger.info(f"Evaluation at {steps:,} steps: {self.last_mean_reward:,.2f} +/- {spread:,.2f}{note}")
