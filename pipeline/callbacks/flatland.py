"""A user's `FlatlandCallbacks`, as an episode callback."""

import sys
from pathlib import Path
from typing import Any

from pipeline.trajectories.hooks import EpisodeCallbacks


def is_flatland_class(candidate: type) -> bool:
    """Without importing the extra: whoever has such a class has imported it."""
    module = sys.modules.get("flatland.callbacks.callbacks")
    return module is not None and issubclass(candidate, module.FlatlandCallbacks)


def adapted(callback: Any) -> Any:
    """Anything but a `FlatlandCallbacks` comes back as it is, and so does one that is an `EpisodeCallbacks` too."""
    if is_flatland_class(type(callback)) and not isinstance(callback, EpisodeCallbacks):
        return FromFlatland(callback)
    return callback


class FromFlatland(EpisodeCallbacks):
    """Passes only what Flatland's runner does, since a hook written for that may accept nothing else."""

    def __init__(self, callback: Any) -> None:
        self.callback = callback

    def on_episode_start(self, *, env: Any = None, data_dir: Path | None = None, **kwargs: Any) -> None:
        self.callback.on_episode_start(env=env, data_dir=data_dir)

    def on_episode_step(self, *, env: Any = None, data_dir: Path | None = None, **kwargs: Any) -> None:
        self.callback.on_episode_step(env=env, data_dir=data_dir)

    def on_episode_end(self, *, env: Any = None, data_dir: Path | None = None, **kwargs: Any) -> None:
        self.callback.on_episode_end(env=env, data_dir=data_dir)
