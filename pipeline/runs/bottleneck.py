"""Which stage of the pipeline holds the others up, going by a run's metrics."""

from collections.abc import Mapping

STAGES = ("actor", "predictor", "learner")


def bottleneck(metrics: Mapping[str, float]) -> str:
    """Return the stage that waits least for the others."""
    return max(STAGES, key=lambda stage: metrics[f"{stage}_busy"])
