"""Callbacks: training ones run in the main process, and episode ones beside the environments."""

from typing import Any

from pipeline.callbacks.base import BaseCallback, CallbackList
from pipeline.callbacks.checkpoint import CheckpointCallback
from pipeline.callbacks.evaluation import EvalCallback
from pipeline.callbacks.events import EventCallback, EveryNTimesteps
from pipeline.callbacks.factory import CallbackFactory
from pipeline.callbacks.progress import ProgressBarCallback
from pipeline.callbacks.stopping import (
    StopTrainingOnMaxEpisodes,
    StopTrainingOnNoModelImprovement,
    StopTrainingOnRewardThreshold,
)
from pipeline.callbacks.trackers import TensorBoardCallback, WandbCallback
from pipeline.callbacks.video import VideoCallback
from pipeline.imports import import_callable
from pipeline.trajectories.hooks import EpisodeCallbacks
from pipeline.trajectories.recorder import TrajectorySnapshotCallbacks

__all__ = [
    "BaseCallback",
    "CallbackFactory",
    "CallbackList",
    "CheckpointCallback",
    "EpisodeCallbacks",
    "EvalCallback",
    "EventCallback",
    "EveryNTimesteps",
    "ProgressBarCallback",
    "SelfplayAPI",
    "SelfplayCallback",
    "StopTrainingOnMaxEpisodes",
    "StopTrainingOnNoModelImprovement",
    "StopTrainingOnRewardThreshold",
    "TensorBoardCallback",
    "TrajectorySnapshotCallbacks",
    "VideoCallback",
    "WandbCallback",
]

for _class in (
    CheckpointCallback,
    EvalCallback,
    EveryNTimesteps,
    ProgressBarCallback,
    StopTrainingOnMaxEpisodes,
    StopTrainingOnNoModelImprovement,
    StopTrainingOnRewardThreshold,
    TensorBoardCallback,
    TrajectorySnapshotCallbacks,
    VideoCallback,
    WandbCallback,
):
    CallbackFactory.register(_class.__name__, _class)

# These are imported on first use, because their package imports this one.
_DEFINED_ELSEWHERE = {
    "SelfplayAPI": "pipeline.selfplay.api_callback:SelfplayAPI",
    "SelfplayCallback": "pipeline.selfplay.callback:SelfplayCallback",
}
for _name, _path in _DEFINED_ELSEWHERE.items():
    CallbackFactory.register(_name, _path)


def __getattr__(name: str) -> Any:
    if name not in _DEFINED_ELSEWHERE:
        raise AttributeError(f"module 'pipeline.callbacks' has no attribute {name!r}")
    return import_callable(_DEFINED_ELSEWHERE[name], name)
