"""Callbacks: training ones run in the main process, and episode ones beside the environments."""

from pipeline.callbacks.base import BaseCallback, CallbackList
from pipeline.callbacks.checkpoint import CheckpointCallback
from pipeline.callbacks.evaluation import EvalCallback
from pipeline.callbacks.events import EventCallback, EveryNTimesteps
from pipeline.callbacks.factory import CallbackFactory
from pipeline.callbacks.progress import ProgressBarCallback
from pipeline.callbacks.selfplay import SelfplayCallback
from pipeline.callbacks.selfplay_api import SelfplayAPI
from pipeline.callbacks.stopping import (
    StopTrainingOnMaxEpisodes,
    StopTrainingOnNoModelImprovement,
    StopTrainingOnRewardThreshold,
)
from pipeline.callbacks.trackers import TensorBoardCallback, WandbCallback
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
    "WandbCallback",
]

for _class in (
    CheckpointCallback,
    EvalCallback,
    EveryNTimesteps,
    ProgressBarCallback,
    SelfplayAPI,
    SelfplayCallback,
    StopTrainingOnMaxEpisodes,
    StopTrainingOnNoModelImprovement,
    StopTrainingOnRewardThreshold,
    TensorBoardCallback,
    TrajectorySnapshotCallbacks,
    WandbCallback,
):
    CallbackFactory.register(_class.__name__, _class)
