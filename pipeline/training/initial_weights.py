"""`init_from`: starting a run from another run's weights."""

from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.config.schema import Config
from pipeline.errors import ConfigError
from pipeline.models.spec import overrides_to_match
from pipeline.runs.folder import find_checkpoint

if TYPE_CHECKING:
    from pipeline.runs.checkpoints import Checkpoint

TAKEN_FROM_WEIGHTS = "model.normalize_pixels"  # the key that `take_normalizers` sets


def take_normalizers(config: Config, weights: "Checkpoint") -> None:
    """Treat images as the weights were trained to expect, whatever the preset says by now."""
    if config.model.images == "auto":
        config.model.images = weights.config.model.images
    config.model.normalize_pixels = weights.config.model.normalize_pixels


def load_initial_weights(config: Config, run: Path) -> "Checkpoint":
    """Load the last checkpoint of `run`, and refuse it if it is of another network."""
    find_checkpoint(run)  # a wrong path is refused without waiting for torch
    from pipeline.runs.checkpoints import open_checkpoint

    _, checkpoint = open_checkpoint(run)
    take_normalizers(config, checkpoint)
    # Classes are judged by the shapes of their weights, since one may have moved to another module.
    classes = ["encoder", "auxiliary"]
    if checkpoint.config.model.memory and config.model.memory:
        classes += ["memory", "lstm"]
    overrides = overrides_to_match(checkpoint.config.model, config.model, ignoring=classes)
    if overrides and config.init_strict:
        raise ConfigError(
            f"init_from={config.init_from} was trained with another model, of which init_strict=false would take only "
            f"the layers that fit. Add: {overrides}"
        )
    return checkpoint
