"""Drawing a recorded episode while it is replayed."""

import copy
import math
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
from PIL import Image, ImageOps

from pipeline.play import charts
from pipeline.play.camera import Camera
from pipeline.trajectories.origin import Origin
from pipeline.trajectories.record import Record
from pipeline.trajectories.replay import Player

_MIN_SIDE = 320  # pixels; a smaller frame grows by a whole factor, to stay sharp
_CAPTION_HEIGHT = 28


@dataclass(frozen=True)
class _CameraOrigin(Origin):
    """Gives a replay the camera's environment, in place of a new one that may not render."""

    camera: Camera

    def build(self) -> gym.Env:
        return self.camera.env


def recorded_images(record: Record, first_step: int = 0) -> Generator[tuple[Image.Image, float], None, None]:
    """Yield an image of each step from `first_step` to the end, with the environment's frame rate.

    A step that differs from its record raises `ReplayError`. The replay always begins at the reset, because a snapshot
    need not hold what a renderer has drawn.
    """
    origin = record.origin
    camera = Camera(origin.recipe, origin.index)
    record = copy.copy(record)
    record.origin = _CameraOrigin(origin.recipe, origin.index, camera)
    score = sum(row.reward for row in record.rows[1:first_step])
    size = None
    with closing(Player(record)) as player:
        for step in range(first_step, len(record) + 1):
            player.play_to(step)
            score += record.rows[step].reward if step else 0.0
            frame = camera.frame()
            size = size or _scene_size(frame)  # a video cannot change its size
            caption = f"Step {step:,} of {len(record):,}    Return {charts.number(score)}"
            yield _with_caption(frame, size, caption), camera.fps


def _scene_size(frame: np.ndarray) -> tuple[int, int]:
    height, width, _ = frame.shape
    factor = math.ceil(_MIN_SIDE / max(width, height))
    width = max(width * factor, _MIN_SIDE)
    height *= factor
    return width + width % 2, height + height % 2  # H.264 needs even sides


def _with_caption(frame: np.ndarray, size: tuple[int, int], caption: str) -> Image.Image:
    width, height = size
    canvas = Image.new("RGB", (width, height + _CAPTION_HEIGHT), charts.BACKGROUND)
    canvas.paste(ImageOps.pad(Image.fromarray(frame), size, Image.Resampling.NEAREST, charts.BACKGROUND))
    charts.write(canvas, 10, height + _CAPTION_HEIGHT // 2, caption, charts.TEXT)
    return canvas
