"""What the commands that draw have in common: the `--fps` flag, the video file, and a clean end on a signal."""

import argparse
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from pipeline.imports import require_extra

_MIN_FPS = 0.1
_MAX_FPS = 1000


def add_fps_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--fps", type=float, metavar="F", help="steps shown per second; default: the environment's own rate"
    )


def check_fps(parser: argparse.ArgumentParser, fps: float | None) -> None:
    if fps is not None and not _MIN_FPS <= fps <= _MAX_FPS:
        parser.error(f"--fps must be from {_MIN_FPS} to {_MAX_FPS}")


def open_screen(video: Path | None, command: str, subject: object) -> AbstractContextManager[Any]:
    """Return what shows the frames: a video file with --video, and a window otherwise."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")  # environments start all of SDL, and ALSA complains
    require_extra("video", "PIL", command)
    if video:
        from pipeline.play.video import open_video

        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # otherwise SDL looks for a display, and complains too
        return open_video(video.expanduser())
    require_extra("video", "pygame", "A window")
    from pipeline.play.window import open_window

    return open_window(f"{command} {subject}")


@contextmanager
def exiting_on_signals() -> Iterator[None]:
    """Turn SIGTERM and SIGHUP into `SystemExit`, which closes the simulator and removes a half-written video.

    Without a handler, SDL would swallow SIGTERM.
    """
    numbers = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, lambda received, _frame: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
