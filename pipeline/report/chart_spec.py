"""The description of a chart of one metric."""

from typing import NamedTuple


class ChartSpec(NamedTuple):
    """Which metric a chart plots, against which axis, and how it is labelled."""

    title: str
    metric: str
    unit: str  # the title of the y axis
    axis: str = "steps"  # or seconds
    from_zero: bool = False  # whether the y axis includes 0


# Each algorithm logs some of these.
LEARNER_CHARTS = [
    ChartSpec("Entropy", "entropy", "Nats"),
    ChartSpec("Value loss", "value_loss", "Loss"),
    ChartSpec("Approximate KL", "approx_kl", "Nats"),
    ChartSpec("Q loss", "q_loss", "Loss"),
    ChartSpec("Mean Q", "q", "Value"),
    ChartSpec("Temperature", "temperature", "Weight of the entropy"),
]
