"""The learner's loop: take a round of rollouts, train on it, publish, report, and see whether to stop."""

import json
import math
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TextIO

from pipeline.envs.recipe import Recipe
from pipeline.learning.batch import Batch
from pipeline.learning.schedules import scheduled_rates
from pipeline.runs.checkpoints import Checkpoint, save_checkpoint, weights_sha256
from pipeline.runs.episodes import EpisodeLog, Episodes
from pipeline.runs.summary import Result
from pipeline.training.assembly import Assembly
from pipeline.training.meter import Meter
from pipeline.training.plan import Plan
from pipeline.training.watch import Watch

_METRICS_SECONDS = 1.0


class _Done(Exception):
    def __init__(self, status: str, reason: str) -> None:
        self.status, self.reason = status, reason


class Trainer:
    """Also the `agent` of the callbacks."""

    def __init__(
        self, plan: Plan, parts: Assembly, watch: Watch, run_dir: Path, metrics: TextIO, episodes: EpisodeLog
    ) -> None:
        self.config, self.run_dir, self.model = plan.config, run_dir, parts.learner.model
        self._callbacks, self._watch, self._facts = plan.callbacks, watch, parts.facts
        self._learner, self._feed, self._publisher = parts.learner, parts.feed, parts.publisher
        self._metrics, self._episodes = metrics, episodes
        self._meter = Meter(parts.actor_gauges, parts.predictor_gauges)
        self.training_env, self._evaluators = parts.envs, parts.evaluators
        self._recorded: dict[str, float] = {}
        self._stopped_at: float | None = None
        self._started = time.monotonic()
        self._update_seconds = 0.0  # the clock at the latest update

    @property
    def num_time_steps(self) -> int:
        return self._learner.steps

    @property
    def seconds(self) -> float:
        """Stands still once training has ended, though evaluations may go on."""
        return (self._stopped_at or time.monotonic()) - self._started

    @property
    def num_episodes(self) -> int:
        return self._episodes.count

    def train(self) -> tuple[str, str]:
        """Gives the status and the reason. Any other ending is an exception."""
        callbacks = self._callbacks
        callbacks.init_callback(self)
        with ExitStack() as at_the_end:
            at_the_end.callback(callbacks.on_training_end)
            callbacks.on_training_start({"total_time_steps": self.config.total_steps}, {})
            at_the_end.callback(self._report)
            try:
                while True:
                    callbacks.on_rollout_start()
                    self._train_on(*self._watch.until(self._feed.take, meanwhile=self._keep_up))
                    self._feed.release()
                    callbacks.on_rollout_end()
            except _Done as done:
                self._stopped_at = time.monotonic()
                if done.status == "finished":  # only a stop cuts a round short of its last hook
                    callbacks.on_rollout_end()
                callbacks.collect_background(wait=True)
                return done.status, done.reason

    def record(self, values: Mapping[str, float], now: bool = False) -> None:
        figures = {name: float(value) for name, value in values.items() if math.isfinite(value)}
        if now:  # the interval stays open: the speed over a sliver of one would be noise
            self._write_row(figures)
        else:
            self._recorded |= figures

    def start_evaluator(self, recipe: Recipe, episodes: int, sample: bool, render: bool) -> Callable[[Path], Future]:
        return self._evaluators.start(recipe, self._facts, episodes, sample, render)

    def wait_for(self, future: Future) -> Any:
        self._watch.until(future.done)
        return future.result()

    def save(self, path: str | Path) -> Path:
        spec, learner, episodes = self.model.spec, self._learner, self._episodes
        progress = {
            "steps": learner.steps,
            "updates": learner.updates,
            "episodes": episodes.count,
            "seconds": self.seconds,
            "recent_returns": list(episodes.recent_returns),
        }
        checkpoint = Checkpoint(
            self.config,
            spec.observation_space,
            spec.action_space,
            self.model.state_dict(),
            learner.optimizer_state(),
            progress,
            self._facts.mask_source,
        )
        save_checkpoint(Path(path), checkpoint)
        return Path(path)

    def describe(self, result: Result) -> None:
        result.steps, result.episodes = self._learner.steps, self._episodes.count
        result.seconds, result.mean_return = self.seconds, self._episodes.mean_return
        result.steps_per_second = result.steps / result.seconds
        result.weights_sha256 = weights_sha256(self.model.state_dict())

    def _train_on(self, sequences: Batch, episodes: Episodes) -> None:
        learner = self._learner
        for batch, fresh in learner.minibatches(sequences):
            started = self.seconds
            rates = scheduled_rates(self.config, learner.steps, started)
            figures = learner.update(batch, fresh, rates)
            self._publisher.publish()
            self._update_seconds = self.seconds
            self._meter.add_update({**figures, "lr": rates.lr}, self._update_seconds - started)
            self._episodes.add(episodes, learner.steps, self._update_seconds)
            self._callbacks.update_locals({"batch": batch, "episodes": episodes, "losses": figures})
            episodes = Episodes()  # they go with the round's first step
            self._check_goals(go_on=self._callbacks.on_step())
            self._keep_up()
            self._watch.check()

    def _check_goals(self, go_on: bool) -> None:
        config = self.config
        if self._episodes.reached(config.target_return):
            raise _Done("stopped", f"target_return={config.target_return:g} was reached")
        if not go_on:
            raise _Done("stopped", f"{type(self._callbacks.first_voter()).__name__} asked to stop")
        if config.total_steps and self._learner.steps >= config.total_steps:
            raise _Done("finished", f"total_steps={config.total_steps} was reached")

    def _keep_up(self) -> None:
        """What goes by the clock, whether the learner is training or waiting."""
        self._publisher.publish()
        if self.config.max_seconds and self.seconds >= self.config.max_seconds:
            raise _Done("finished", f"max_seconds={self.config.max_seconds:g} was reached")
        if self.seconds - self._meter.last_row_seconds >= _METRICS_SECONDS:
            self._report()

    def _report(self) -> None:
        while self._watch.crew.news:
            self._meter.add_info(self._watch.crew.news.popleft())
        recorded, self._recorded = self._recorded, {}
        self._write_row(self._meter.close_interval(self._learner.steps, self.seconds) | recorded)

    def _write_row(self, figures: dict[str, float]) -> None:
        row = {
            "steps": self._learner.steps,
            "seconds": self.seconds,
            "updates": self._learner.updates,
            "update_seconds": self._update_seconds,
            "episodes": self._episodes.count,
        }
        if (mean_return := self._episodes.mean_return) is not None:
            row["mean_return"] = mean_return
        row = row | figures | row  # the totals come first, and cannot be replaced
        print(json.dumps(row), file=self._metrics, flush=True)
        self._callbacks.on_metrics(row)
