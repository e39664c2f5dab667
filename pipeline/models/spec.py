"""What a network is built from. No torch, so that a run can be checked and laid out before importing it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gymnasium import Space

from pipeline.config.schema import ModelConfig
from pipeline.imports import bind_target

EncoderFactory = Callable[[Space], Any]


@dataclass(frozen=True)
class ModelSpec:
    observation_space: Space
    action_space: Space
    config: ModelConfig
    # Resolved here and not in the predictor, which cannot import a class from the user's script or notebook.
    encoder: EncoderFactory | None = None


def find_encoder(config: ModelConfig) -> EncoderFactory | None:
    return bind_target(config.encoder, "model.encoder") if config.encoder else None
