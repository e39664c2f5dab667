"""A user's `FlatlandCallbacks`, as an episode callback."""

import sys
from pathlib import Path
from typing import Any

from pipeline.trajectories.hooks import EpisodeCallbacks


def is_flatland_class(candidate: type) -> bool:
    """Return whether a class is a `FlatlandCallbacks`. Nothing is imported: its author has imported Flatland."""
    module = sys.modules.get("flatland.callbacks.callbacks")
    return module is not None and issubclass(candidate, module.FlatlandCallbacks)


def adapt_flatland(callback: Any) -> Any:
    """Wrap a `FlatlandCallbacks` that is not an `EpisodeCallbacks` too. Return anything else as it is."""
    if is_flatland_class(type(callback)) and not isinstance(callback, EpisodeCallbacks):
        return FromFlatland(callback)
    return callback


class FromFlatland(EpisodeCallbacks):
    """Calls a `FlatlandCallbacks` with only the arguments of Flatland's runner, as it may accept no others."""

    def __init__(self, callback: Any) -> None:
        self.callback = callback

    def on_episode_start(self, *, env: Any = None, data_dir: Path | None = None, **kwargs: Any) -> None:
        self.callback.on_episode_start(env=env, data_dir=data_dir)

    def on_episode_step(self, *, env: Any = None, data_dir: Path | None = None, **kwargs: Any) -> None:
        self.callback.on_episode_step(env=env, data_dir=data_dir)

    def on_episode_end(self, *, env: Any = None, data_dir: Path | None = None, **kwargs: Any) -> None:
        self.callback.on_episode_end(env=env, data_dir=data_dir)
