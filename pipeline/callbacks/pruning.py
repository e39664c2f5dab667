"""The callback with which an Optuna study follows a trial, and stops one that is not promising."""

from collections.abc import Callable

from pipeline.callbacks.base import BaseCallback
from pipeline.callbacks.events import Every


class PruneTrial(BaseCallback):
    """Gives the run's mean return to `should_prune` every `interval` steps, and stops the run if that says so."""

    def __init__(self, interval: int, should_prune: Callable[[int, float], bool]) -> None:
        super().__init__()
        self.interval = interval
        self._should_prune = should_prune

    def _init_callback(self) -> None:
        self._every = Every(self.interval, self)
        self._mean_return: float | None = None

    def _on_metrics(self, metrics: dict[str, float]) -> None:
        self._mean_return = metrics.get("mean_return")

    def _on_step(self) -> bool:
        total_steps = self.agent.config.total_steps
        if not self._every.is_due() or (total_steps and self.num_time_steps >= total_steps):
            return True
        self.agent.record({}, now=True)  # rows go by the clock, so the latest may be old
        # Optuna compares trials only at equal steps, and a run's count jumps past a multiple of the interval.
        steps = self.num_time_steps // self.interval * self.interval
        return self._mean_return is None or not self._should_prune(steps, self._mean_return)
