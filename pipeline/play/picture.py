"""Laying out one picture: the frame, the depths below it, and a panel at its side."""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image

from pipeline.play import charts
from pipeline.play.charts import ROW_HEIGHT, Box
from pipeline.play.readings import ActionTable, Depth, Row, read_depth

_LOWEST, _HIGHEST, _WIDEST, _NARROWEST = 360, 480, 720, 320  # of the frame's place, in pixels
_PANEL_WIDTH, _MARGIN = 300, 14
_HEADER, _HEADING, _DEPTH_HEIGHT = 54, 24, 96
_LOWEST_CHART = 70
_AROUND_ROWS = _HEADER + 2 * _HEADING + 8 + _MARGIN  # all of the panel's height but the rows and the chart
_MOST_ROWS = (_HIGHEST - _AROUND_ROWS - _LOWEST_CHART) // ROW_HEIGHT


@dataclass
class Moment:
    """An episode so far. An environment that is not a game has one agent, None."""

    episode: int
    step: int = 0
    returns: dict[Any, float] = field(default_factory=dict)
    values: dict[Any, deque[float]] = field(default_factory=dict)
    agent: Any = None  # whose decision the rest is about
    rows: list[Row] = field(default_factory=list)
    depth: Depth | None = None

    def add_value(self, agent: Any, value: float) -> None:
        self.values.setdefault(agent, deque(maxlen=charts.VALUES_SHOWN)).append(value)

    def focus(self, agent: Any, observation: Any, action: Any, details: dict[str, Any], table: ActionTable) -> None:
        self.agent, self.rows = agent, table.rows(action, details, _MOST_ROWS)
        self.depth = read_depth(observation, details)


class Layout:
    """Fixed by the first frame, since a video cannot change its size."""

    def __init__(self, frame: np.ndarray, table: ActionTable, has_depth: bool) -> None:
        self._heading, self._rows = table.heading(_MOST_ROWS), min(len(table), _MOST_ROWS)
        self._labels = charts.label_width(table.labels, most=130)
        width, height = _scene_size(frame.shape[1], frame.shape[0])
        below = _DEPTH_HEIGHT if has_depth else 0
        panel = _AROUND_ROWS + self._rows * ROW_HEIGHT + _LOWEST_CHART
        # H.264 needs even sides.
        width, height = _even(max(width, _NARROWEST)), _even(max(height + below, panel, _LOWEST))
        self._scene, self._size = Box(0, 0, width, height - below), (width + _PANEL_WIDTH, height)

    def draw(self, frame: np.ndarray, moment: Moment) -> Image.Image:
        canvas = Image.new("RGB", self._size, charts.BACKGROUND)
        self._draw_scene(canvas, frame)
        self._draw_panel(canvas, moment)
        if moment.depth:
            self._draw_depths(canvas, moment.depth)
        return canvas

    def _draw_scene(self, canvas: Image.Image, frame: np.ndarray) -> None:
        scene, image = self._scene, Image.fromarray(frame)
        scale = min(scene.width / image.width, scene.height / image.height)
        crisp = scale >= 1 and scale % 1 < 0.01  # a whole multiple, but for the rounding to even sides
        scale = int(scale) if crisp else scale
        size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
        image = image.resize(size, Image.Resampling.NEAREST if crisp else Image.Resampling.HAMMING)
        canvas.paste(image, ((scene.width - image.width) // 2, (scene.height - image.height) // 2))

    def _draw_panel(self, canvas: Image.Image, moment: Moment) -> None:
        left, width = self._scene.right + _MARGIN, _PANEL_WIDTH - 2 * _MARGIN
        score = charts.number(moment.returns.get(moment.agent, 0))
        for column, (title, figure) in enumerate(
            {"Episode": f"{moment.episode:,}", "Step": f"{moment.step:,}", "Return": score}.items()
        ):
            charts.write(canvas, left + column * width // 3, 17, title)
            charts.write(canvas, left + column * width // 3, 37, figure, charts.TEXT, size=18)
        if not moment.rows:  # an opponent has the first move
            return
        actions = Box(left, _HEADER + _HEADING, width, self._rows * ROW_HEIGHT)
        charts.write(canvas, left, actions.top - 11, self._heading)
        charts.draw_actions(canvas, actions, moment.rows, self._labels)

        top = actions.bottom + 8 + _HEADING
        chart = Box(left, top, width, canvas.height - _MARGIN - top)
        colour = charts.LINES[list(moment.values).index(moment.agent) % len(charts.LINES)]
        whose = "" if moment.agent is None else f"{charts.shorten(str(moment.agent), 80)}: "
        charts.write(canvas, left, top - 12, f"Last {charts.VALUES_SHOWN} values")
        latest = charts.number(moment.values[moment.agent][-1])
        charts.write(canvas, chart.right - charts.AXIS_WIDTH, top - 12, whose + latest, colour, right=True)
        charts.draw_values(canvas, chart, moment.values)

    def _draw_depths(self, canvas: Image.Image, depth: Depth) -> None:
        width = (self._scene.width - 3 * _MARGIN) // 2
        predicted = Box(_MARGIN, self._scene.bottom + _HEADING + 2, width, _DEPTH_HEIGHT - _HEADING - 2 - _MARGIN)
        true = predicted._replace(left=predicted.right + _MARGIN)
        for box, title, labels in ((predicted, "Predicted depth", depth.predicted), (true, "True depth", depth.true)):
            charts.write(canvas, box.left, box.top - 12, title)
            charts.draw_depth(canvas, box, labels, depth.bins)
        right = f"{np.mean(depth.predicted == depth.true):.0%} right"
        charts.write(canvas, predicted.right, predicted.top - 12, right, charts.TEXT, right=True)


def _scene_size(width: int, height: int) -> tuple[int, int]:
    """A small frame grows by a whole factor where one fits, which keeps its pixels sharp."""
    scale = min(math.ceil(_LOWEST / height), _HIGHEST / height, _WIDEST / width)
    return round(width * scale), round(height * scale)


def _even(size: int) -> int:
    return size + size % 2
