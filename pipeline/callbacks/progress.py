"""Progress: a live display on a terminal, plain lines anywhere else."""

import math
import sys
from contextlib import suppress
from datetime import timedelta

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from pipeline.callbacks.base import BaseCallback
from pipeline.config.schema import Config
from pipeline.runs.bottleneck import bottleneck

_LONGEST_SILENCE = 60.0  # seconds between plain lines
# For each stage: the metric that gives its size, and how to show that.
_STAGES = {
    "actor": ("actors", "{} actor(s)"),
    "predictor": ("predictors", "{} predictor(s)"),
    "learner": ("learner_threads", "{} learner thread(s)"),
}


class ProgressBarCallback(BaseCallback):
    """Shows the run's progress, its throughput, and how busy each stage is."""

    def __init__(self) -> None:
        super().__init__()
        self._live: Live | None = None
        self._next_line = 0.0

    def _on_training_start(self) -> None:
        self._next_line = 0.0
        # A live display would draw over the debugger's prompt.
        if sys.stdout.isatty() and not self.agent.config.topology.inline:
            self._live = Live(auto_refresh=False)
            self._live.start()

    def _on_step(self) -> bool:
        return True

    def _on_metrics(self, metrics: dict[str, float]) -> None:
        if "steps_per_second" not in metrics:  # an evaluation's row
            return
        seconds = metrics["seconds"]
        if seconds >= self._next_line:
            # Lines come often at first, when someone may be watching, and seldom in a job of days.
            self._next_line = seconds + min(_LONGEST_SILENCE, max(2.0, seconds / 10))
            line = " | ".join(part(metrics) for part in (_headline, _throughput, _stages))
            self.logger.info(line, extra={"file_only": self._live is not None})
        if self._live:
            with suppress(OSError):  # the terminal has closed, and the SIGHUP is what matters
                self._live.update(_display(metrics, self.agent.config), refresh=True)

    def _on_training_end(self) -> None:
        if self._live:
            with suppress(OSError):
                self._live.stop()
            self._live = None


def _headline(metrics: dict[str, float]) -> str:
    return _join(
        metrics,
        steps="{:,} steps",
        seconds="{:,.0f} s",
        steps_per_second="{:,.0f} steps/s",
        episodes="{:,} episodes",
        mean_return="mean return {:,.2f}",
    )


def _display(metrics: dict[str, float], config: Config) -> Group:
    budgets = {"steps": config.total_steps, "seconds": config.max_seconds}
    done = min(1.0, max(metrics[name] / (budget or math.inf) for name, budget in budgets.items()))
    left = timedelta(seconds=math.ceil(metrics["seconds"] * (1 - done) / done)) if done else "?"
    bar = Table.grid(padding=(0, 1))
    bar.add_row(ProgressBar(total=1.0, completed=done, width=40), f"{done:.0%}", f"{left} left")
    return Group(
        bar, Text(_headline(metrics), "bold"), Text(_throughput(metrics), "dim"), Text(_stages(metrics), "dim")
    )


def _throughput(metrics: dict[str, float]) -> str:
    return _join(
        metrics,
        predictions_per_second="{:,.0f} predictions/s",
        prediction_batch="batch {:.0f}",
        updates_per_second="{:,.1f} updates/s",
        policy_lag="lag {:.1f}",
    )


def _stages(metrics: dict[str, float]) -> str:
    shares = {stage: metrics[f"{stage}_busy"] for stage in _STAGES}
    parts = (f"{form.format(metrics[key])} {shares[stage]:.0%} busy" for stage, (key, form) in _STAGES.items())
    return f"{', '.join(parts)}; bottleneck: {bottleneck(metrics)}"


def _join(metrics: dict[str, float], **formats: str) -> str:
    """Format those of the named metrics that the row has, and join them with commas."""
    return ", ".join(form.format(metrics[name]) for name, form in formats.items() if name in metrics)
