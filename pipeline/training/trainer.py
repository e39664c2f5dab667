"""The learner's loop: take a round of rollouts, train on it, publish, report, and see whether to stop."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import Any

from pipeline.algorithms.schedules import scheduled_rates
from pipeline.callbacks import state
from pipeline.data.batch import Batch
from pipeline.runs.checkpoints import weights_sha256
from pipeline.runs.episodes import Episodes
from pipeline.runs.folder import RunFolder
from pipeline.runs.resume import goal_met, time_is_up
from pipeline.runs.summary import Result
from pipeline.training.agent import RunningAgent
from pipeline.training.assembly import Assembly
from pipeline.training.autotune import Tuner
from pipeline.training.checkpointer import Checkpointer
from pipeline.training.metrics_log import MetricsLog
from pipeline.training.plan import Plan
from pipeline.training.rank_sync import Leader

_PATIENCE_SECONDS = 3.0  # after a signal, for a round that has to be whole


class _Done(Exception):
    def __init__(self, status: str, reason: str) -> None:
        self.status, self.reason = status, reason


class Trainer:
    def __init__(
        self,
        plan: Plan,
        parts: Assembly,
        leader: Leader,
        folder: RunFolder,
        earlier: Mapping[str, Any],
        stack: ExitStack,
    ) -> None:
        """`earlier` is the progress of the checkpoint that the run goes on from, and is empty for a new run."""
        self._config, self._callbacks, self._parts, self._leader = plan.config, plan.callbacks, parts, leader
        self._earlier, self._settings = earlier, state.settings_of(plan.callbacks)
        self._logbook = MetricsLog(parts, folder, earlier, stack)
        self._logbook.on_row = plan.callbacks.on_metrics
        self._saver = Checkpointer(parts, leader, self._logbook, plan.callbacks, folder, earlier)
        self._agent = RunningAgent(parts, leader, self._logbook, self._saver, folder.path)

    def train(self) -> tuple[str, str]:
        """Gives the status and the reason. Any other ending is an exception."""
        callbacks = self._callbacks
        callbacks.init_callback(self._agent)
        state.restore(callbacks, self._earlier.get("callbacks", {}))
        train_round = self._whole_round if self._config.deterministic or self._leader.team.size > 1 else self._round
        with ExitStack() as at_the_end:
            at_the_end.callback(callbacks.on_training_end)
            callbacks.on_training_start({"total_time_steps": self._config.total_steps}, {})
            at_the_end.callback(self._logbook.report)
            try:
                tuner = Tuner(self._parts, self._logbook, self._keep_up) if self._config.topology.autotune else None
                while True:
                    train_round()
                    if tuner:
                        tuner.after_round()
            except _Done as done:
                self._logbook.stop_clock()
                callbacks.collect_background(wait=True)
                return done.status, done.reason

    def finish(self, result: Result) -> None:
        """However training has ended."""
        logbook, learner = self._logbook, self._parts.learner
        logbook.stop_clock()
        result.steps, result.episodes, result.restarts = learner.steps, logbook.episodes.count, self._saver.restarts
        result.seconds, result.steps_per_second = logbook.seconds, logbook.steps_per_second
        result.mean_return = logbook.episodes.mean_return
        result.weights_sha256 = weights_sha256(learner.model.state_dict())
        self._saver.save_last()

    def _round(self) -> None:
        """Callbacks, signals and the clock are heeded after each gradient step."""
        self._callbacks.on_rollout_start()
        try:
            sequences, episodes, seconds = self._next_round()
            for step in self._updates(sequences, episodes, seconds):
                if ending := self._after(step):
                    raise _Done(*ending)
                self._keep_up()
                self._parts.watch.check()
        except _Done as done:
            if done.status == "finished":  # only a stop cuts a round short of its last hook
                self._callbacks.on_rollout_end()
            raise
        self._parts.feed.release()
        self._callbacks.on_rollout_end()

    def _whole_round(self) -> None:
        """They are heeded at its end: only there do ranks meet, and only from there can a run go on exactly."""
        parts, team = self._parts, self._leader.team
        sequences, episodes, seconds = self._next_round()
        with parts.watch.signals.patience(_PATIENCE_SECONDS), ExitStack() as stack:
            if team.size == 1:
                self._callbacks.on_rollout_start()
            stack.enter_context(self._saver.whole_round())
            with team.in_step():
                for count, step in enumerate(self._updates(sequences, episodes, seconds), start=1):
                    last = step
                    if team.size == 1 and count < self._config.algo.epochs * self._config.algo.minibatches:
                        self._logbook.report_if_due()
                        parts.watch.check()
                parts.feed.release()
            if team.size > 1:  # the others are busy until now, and could not serve a call on their environments
                self._callbacks.update_locals(last | {"episodes": Episodes()})  # each is given only once
                self._callbacks.on_rollout_start()
            ending = self._after(last | {"episodes": episodes})
            if not ending or ending[0] == "finished":
                self._callbacks.on_rollout_end()
        if ending:
            raise _Done(*ending)
        self._keep_up()

    def _next_round(self) -> tuple[Batch, Episodes, float]:
        return self._leader.next_round(self._keep_up, lambda: self._logbook.seconds)

    def _updates(self, sequences: Batch, episodes: Episodes, seconds: float) -> Iterator[dict[str, Any]]:
        """Gives the callbacks' locals of each."""
        learner = self._parts.learner
        for batch, fresh in learner.minibatches(sequences):
            started, rates = self._logbook.seconds, scheduled_rates(self._config, learner.steps, seconds)
            figures = learner.update(batch, fresh, rates, self._parts.feed.look_ahead)
            self._parts.publisher.publish()
            self._logbook.add_update({**figures, "lr": rates.lr}, started, episodes)
            yield {"batch": batch, "episodes": episodes, "losses": figures}
            episodes = Episodes()  # they go with the round's first step

    def _after(self, step: dict[str, Any]) -> tuple[str, str] | None:
        """Run the callbacks. Gives the status and the reason, if training is over."""
        self._callbacks.update_locals(step)
        go_on, episodes = self._callbacks.on_step(), self._logbook.episodes
        goal = goal_met(self._config, self._parts.learner.steps, episodes.count, episodes.recent_returns)
        if go_on or (goal and goal[0] == "stopped"):
            return goal
        voter = self._callbacks.first_voter()
        key = next(key for key, callback in state.by_key(self._callbacks).items() if callback is voter)
        reason = f"{type(voter).__name__} asked to stop"
        self._saver.stopped_by = {"key": key, "settings": self._settings.get(key), "reason": reason}
        return "stopped", reason

    def _keep_up(self) -> None:
        """What goes by the clock, whether the learner is training or waiting."""
        self._parts.publisher.publish()
        if ending := time_is_up(self._config, self._logbook.seconds):
            self._logbook.stop_clock()
            raise _Done(*ending)
        self._logbook.report_if_due()
        self._saver.save_if_due()
