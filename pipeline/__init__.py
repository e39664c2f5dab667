"""Train reinforcement-learning agents through a shared-memory pipeline."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pipeline.errors import ConfigError, EnvError, PipelineError, TrainingError, WorkerError

if TYPE_CHECKING:
    from pipeline.config.hydra.own_project import register_presets
    from pipeline.policy import load_policy
    from pipeline.report.episode_table import load_runs
    from pipeline.training.api import evaluate, new_policy, train

__all__ = [
    "ConfigError",
    "EnvError",
    "PipelineError",
    "TrainingError",
    "WorkerError",
    "evaluate",
    "load_policy",
    "load_runs",
    "new_policy",
    "register_presets",
    "train",
]

# Loaded on first use: actors import this package too, and must not pay for torch or Hydra.
_LAZY = {
    "train": "pipeline.training.api",
    "evaluate": "pipeline.training.api",
    "new_policy": "pipeline.training.api",
    "load_policy": "pipeline.policy",
    "register_presets": "pipeline.config.hydra.own_project",
    "load_runs": "pipeline.report.episode_table",
}


def __getattr__(name: str) -> Any:
    if name in ("callbacks", "trajectories"):
        return import_module(f"pipeline.{name}")
    if name not in _LAZY:
        raise AttributeError(f"module 'pipeline' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
