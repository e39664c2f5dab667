"""What the first rank does around the training loop: metrics, callbacks, checkpoints and the decision to stop."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pipeline.algorithms.interface import Update
from pipeline.callbacks import CallbackList, state
from pipeline.config.schema import Config
from pipeline.data.episodes import Episodes
from pipeline.data.source import Round
from pipeline.runs.resume import Ending, goal_met, time_is_up
from pipeline.training.checkpointer import Checkpointer
from pipeline.training.loop import LoopObserver
from pipeline.training.metrics_log import MetricsLog
from pipeline.training.waiter import Waiter

_PATIENCE_SECONDS = 3.0  # after a signal, for a round that has to be whole


class TrainingEnded(Exception):
    """Leaves the loop when training has reached its goal or its budget, or a callback has stopped it."""

    def __init__(self, ending: Ending) -> None:
        self.ending = ending


class Reporter(LoopObserver):
    """What the observers below share. They differ in when they call the callbacks."""

    def __init__(
        self, config: Config, callbacks: CallbackList, metrics: MetricsLog, checkpointer: Checkpointer, waiter: Waiter
    ) -> None:
        self._config = config
        self._callbacks = callbacks
        self._metrics = metrics
        self._checkpointer = checkpointer
        self._waiter = waiter
        self._callback_settings = state.settings_of(callbacks)
        self.after_round: Callable[[], None] = lambda: None
        self._unreported = Episodes()  # a round's episodes go with its first update
        self._role: str | None = None  # of the round
        self._update_started = 0.0

    def while_waiting(self) -> None:
        self.follow_clock()

    def follow_clock(self) -> None:
        """Do what goes by the clock, whether the learner is training or waiting."""
        ending = time_is_up(self._config, self._metrics.seconds)
        if ending:
            self._metrics.stop_clock()
            raise TrainingEnded(ending)
        self._metrics.report_if_due()
        self._checkpointer.save_if_due()

    def _begin_updates(self, round_: Round) -> None:
        self._unreported = round_.episodes
        self._role = self._metrics.role_of(round_)
        self._update_started = self._metrics.seconds

    def _log(self, update: Update) -> dict[str, Any]:
        """Add an update to the logs, and return the callbacks' locals for it."""
        episodes = self._unreported
        self._unreported = Episodes()
        self._metrics.add_update(update.metrics, self._update_started, episodes, self._role)
        return {"batch": update.batch, "episodes": episodes, "losses": update.metrics, "role": self._role}

    def _call_back(self, locals_: dict[str, Any]) -> Ending | None:
        """Run the callbacks' `_on_step`, and return the ending if training is over."""
        self._callbacks.update_locals(locals_)
        go_on = self._callbacks.on_step()
        episodes = self._metrics.episodes
        goal = goal_met(self._config, self._metrics.steps, episodes.recent_returns)
        if go_on or (goal and goal.status == "stopped"):
            return goal
        voter = self._callbacks.first_voter()
        key = next(key for key, callback in state.by_key(self._callbacks).items() if callback is voter)
        reason = f"{type(voter).__name__} asked to stop"
        self._checkpointer.stopped_by = {"key": key, "settings": self._callback_settings.get(key), "reason": reason}
        return Ending("stopped", reason)


class EveryUpdate(Reporter):
    """Heeds callbacks, signals and the clock after each gradient step."""

    def before_round(self) -> None:
        self._callbacks.on_rollout_start()

    def while_waiting(self) -> None:
        with self._closing_last_round():
            self.follow_clock()

    @contextmanager
    def during_round(self, round_: Round) -> Iterator[None]:
        self._begin_updates(round_)
        with self._closing_last_round():
            yield
        self._callbacks.on_rollout_end()
        self.after_round()

    def after_update(self, update: Update) -> None:
        ending = self._call_back(self._log(update))
        if ending:
            raise TrainingEnded(ending)
        self.follow_clock()
        self._waiter.check()
        self._update_started = self._metrics.seconds

    @contextmanager
    def _closing_last_round(self) -> Iterator[None]:
        """Give the round in which the budget runs out its last hook. Only a stop cuts a round short of that."""
        try:
            yield
        except TrainingEnded as ended:
            if ended.ending.status == "finished":
                self._callbacks.on_rollout_end()
            raise


class EveryRound(Reporter):
    """Heeds callbacks, signals and the clock once a round is whole, for a mode that resumes only from there."""

    _latest: dict[str, Any]  # the callbacks' locals for the round's latest update

    @contextmanager
    def during_round(self, round_: Round) -> Iterator[None]:
        with self._waiter.signals.patience(_PATIENCE_SECONDS):
            self._before_updates()
            with self._checkpointer.whole_round():
                self._begin_updates(round_)
                yield
                self._after_updates()
                ending = self._call_back(self._latest | {"episodes": round_.episodes})
                if ending is None or ending.status == "finished":
                    self._callbacks.on_rollout_end()
        if ending:
            raise TrainingEnded(ending)
        self.follow_clock()
        self.after_round()

    def after_update(self, update: Update) -> None:
        self._latest = self._log(update)
        if not update.ends_round:
            self._between_updates()
        self._update_started = self._metrics.seconds

    def _before_updates(self) -> None:
        self._callbacks.on_rollout_start()

    def _between_updates(self) -> None:
        self._metrics.report_if_due()
        self._waiter.check()

    def _after_updates(self) -> None:
        pass


class EveryRoundWithRanks(EveryRound):
    """Calls no hook until a round's updates are over: the other ranks could not serve a callback's call before."""

    def _before_updates(self) -> None:
        pass

    def _between_updates(self) -> None:
        pass

    def _after_updates(self) -> None:
        self._callbacks.update_locals(self._latest | {"episodes": Episodes()})  # each episode is given only once
        self._callbacks.on_rollout_start()
