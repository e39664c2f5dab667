"""Callbacks: code that runs in the main process while an agent trains."""

from pipeline.callbacks.base import BaseCallback, CallbackList
from pipeline.callbacks.factory import CallbackFactory
from pipeline.callbacks.progress import ProgressBarCallback

__all__ = ["BaseCallback", "CallbackFactory", "CallbackList", "ProgressBarCallback"]
