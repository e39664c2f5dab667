"""Progress: a live display on a terminal, plain lines anywhere else."""

import math
import re
import sys
from collections import defaultdict
from contextlib import suppress
from datetime import timedelta

import numpy as np
from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from pipeline.callbacks.base import BaseCallback
from pipeline.config.schema import Config
from pipeline.runs.bottleneck import bottleneck

_LONGEST_SILENCE = 60.0  # seconds between plain lines
_ROLES_RETURN = re.compile(r"roles/(.+)/mean_return")
_BARS = "▁▂▃▄▅▆▇█"
_TREND_WIDTH = 30
_LEARNING = {
    "entropy": "entropy {:.3g}",
    "approx_kl": "KL {:.2g}",
    "explained_variance": "explained variance {:.2f}",
    "q": "mean Q {:.3g}",
    "q_loss": "Q loss {:.3g}",
}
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
        self._returns: defaultdict[str, list[float]] = defaultdict(list)  # by metric
        self._learning: dict[str, float] = {}  # a row has these only if there was an update in its interval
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
        self._learning |= {name: metrics[name] for name in _LEARNING if name in metrics}
        for name in _return_labels(metrics):
            self._returns[name].append(metrics[name])
        if seconds >= self._next_line:
            # Lines come often at first, when someone may be watching, and seldom in a job of days.
            self._next_line = seconds + min(_LONGEST_SILENCE, max(2.0, seconds / 10))
            line = " | ".join(
                filter(
                    None,
                    [_headline(metrics), _join(self._learning, **_LEARNING), _throughput(metrics), _stages(metrics)],
                )
            )
            self.logger.info(line, extra={"file_only": self._live is not None})
        if self._live:
            with suppress(OSError):  # the terminal has closed, and the SIGHUP is what matters
                self._live.update(_display(metrics | self._learning, self._returns, self.agent.config), refresh=True)

    def _on_training_end(self) -> None:
        if self._live:
            with suppress(OSError):
                self._live.stop()
            self._live = None


def _headline(metrics: dict[str, float]) -> str:
    totals = _join(
        metrics,
        steps="{:,} steps",
        seconds="{:,.0f} s",
        steps_per_second="{:,.0f} steps/s",
        episodes="{:,} episodes",
    )
    return ", ".join([totals, *(f"{label} {metrics[name]:,.2f}" for name, label in _return_labels(metrics).items())])


def _return_labels(metrics: dict[str, float]) -> dict[str, str]:
    """Return the label of each role's mean return, or of the run's, by its metric."""
    roles = {name: f"{match[1]} return" for name in metrics if (match := _ROLES_RETURN.fullmatch(name))}
    return roles or ({"mean_return": "mean return"} if "mean_return" in metrics else {})


def _trend(label: str, values: list[float]) -> Text:
    """Draw a return over this start of the run, as bars between its lowest and its highest."""
    means = [part.mean() for part in np.array_split(values, min(len(values), _TREND_WIDTH))]
    heights = np.interp(means, (min(means), max(means)), (0, len(_BARS) - 1)).round().astype(int)
    return Text(
        f"{label} {''.join(_BARS[height] for height in heights)} lowest {min(values):,.2f}, highest {max(values):,.2f}"
    )


def _display(metrics: dict[str, float], returns: dict[str, list[float]], config: Config) -> Group:
    budgets = {"steps": config.total_steps, "seconds": config.max_seconds}
    done = min(1.0, max(metrics[name] / (budget or math.inf) for name, budget in budgets.items()))
    left = timedelta(seconds=math.ceil(metrics["seconds"] * (1 - done) / done)) if done else "?"
    bar = Table.grid(padding=(0, 1))
    bar.add_row(ProgressBar(total=1.0, completed=done, width=40), f"{done:.0%}", f"{left} left")
    return Group(
        bar,
        Text(_headline(metrics), "bold"),
        *(_trend(label, returns[name]) for name, label in _return_labels(metrics).items()),
        Text(_join(metrics, **_LEARNING)),
        Text(_throughput(metrics), "dim"),
        Text(_stages(metrics), "dim"),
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
