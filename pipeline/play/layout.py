"""Laying out one canvas: the environment's frame, the depths below it, and a panel at its side."""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image

from pipeline.play import charts
from pipeline.play.charts import ROW_HEIGHT, Rect
from pipeline.play.readings import ActionRow, ActionTable, Depth, read_depth

# The limits of the area that shows the environment's frame, in pixels.
_MIN_HEIGHT = 360
_MAX_HEIGHT = 480
_MAX_WIDTH = 720
_MIN_WIDTH = 320
_PANEL_WIDTH = 300
_MARGIN = 14
_HEADER_HEIGHT = 54
_HEADING_HEIGHT = 24
_DEPTH_HEIGHT = 96
_MIN_CHART_HEIGHT = 70
_AROUND_ROWS = (
    _HEADER_HEIGHT + 2 * _HEADING_HEIGHT + 8 + _MARGIN
)  # all of the panel's height but the rows and the chart
_MOST_ROWS = (_MAX_HEIGHT - _AROUND_ROWS - _MIN_CHART_HEIGHT) // ROW_HEIGHT


@dataclass
class Moment:
    """What the panel shows of an episode so far. An environment that is not a game has one agent, None."""

    episode: int
    step: int = 0
    returns: dict[Any, float] = field(default_factory=dict)
    values: dict[Any, deque[float]] = field(default_factory=dict)
    agent: Any = None  # the agent whose decision `rows` and `depth` show
    heading: str = ""  # of the rows
    rows: list[ActionRow] = field(default_factory=list)
    depth: Depth | None = None

    def add_value(self, agent: Any, value: float) -> None:
        self.values.setdefault(agent, deque(maxlen=charts.VALUES_SHOWN)).append(value)

    def focus(self, agent: Any, observation: Any, action: Any, details: dict[str, Any], table: ActionTable) -> None:
        """Show this agent's decision."""
        self.agent = agent
        self.heading = table.heading(_MOST_ROWS)
        self.rows = table.rows(action, details, _MOST_ROWS)
        self.depth = read_depth(observation, details)


class Layout:
    """The positions of a canvas's parts. The first frame fixes them, since a video cannot change its size."""

    def __init__(self, frame: np.ndarray, table: ActionTable, has_depth: bool) -> None:
        self._rows = min(len(table), _MOST_ROWS)
        self._labels = charts.label_width(table.labels, most=130)
        width, height = _scene_size(frame.shape[1], frame.shape[0])
        below = _DEPTH_HEIGHT if has_depth else 0
        panel = _AROUND_ROWS + self._rows * ROW_HEIGHT + _MIN_CHART_HEIGHT
        # H.264 needs even sides.
        width = _even(max(width, _MIN_WIDTH))
        height = _even(max(height + below, panel, _MIN_HEIGHT))
        self._scene = Rect(0, 0, width, height - below)
        self._size = (width + _PANEL_WIDTH, height)

    def draw(self, frame: np.ndarray, moment: Moment) -> Image.Image:
        canvas = Image.new("RGB", self._size, charts.BACKGROUND)
        self._draw_scene(canvas, frame)
        self._draw_panel(canvas, moment)
        if moment.depth:
            self._draw_depths(canvas, moment.depth)
        return canvas

    def _draw_scene(self, canvas: Image.Image, frame: np.ndarray) -> None:
        scene = self._scene
        image = Image.fromarray(frame)
        scale = min(scene.width / image.width, scene.height / image.height)
        crisp = scale >= 1 and scale % 1 < 0.01  # a whole multiple, but for the rounding to even sides
        scale = int(scale) if crisp else scale
        size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
        image = image.resize(size, Image.Resampling.NEAREST if crisp else Image.Resampling.HAMMING)
        canvas.paste(image, ((scene.width - image.width) // 2, (scene.height - image.height) // 2))

    def _draw_panel(self, canvas: Image.Image, moment: Moment) -> None:
        left = self._scene.right + _MARGIN
        width = _PANEL_WIDTH - 2 * _MARGIN
        score = charts.number(moment.returns.get(moment.agent, 0))
        header = {"Episode": f"{moment.episode:,}", "Step": f"{moment.step:,}", "Return": score}
        for column, (title, text) in enumerate(header.items()):
            charts.write(canvas, left + column * width // 3, 17, title)
            charts.write(canvas, left + column * width // 3, 37, text, charts.TEXT, size=18)
        if not moment.heading:  # the policy has not acted yet
            return
        actions = Rect(left, _HEADER_HEIGHT + _HEADING_HEIGHT, width, self._rows * ROW_HEIGHT)
        charts.write(canvas, left, actions.top - 11, moment.heading)
        charts.draw_actions(canvas, actions, moment.rows, self._labels)

        top = actions.bottom + 8 + _HEADING_HEIGHT
        chart = Rect(left, top, width, canvas.height - _MARGIN - top)
        if moment.agent not in moment.values:  # its critic sees more than the policy is given
            charts.write(
                canvas, left, top - 12, "" if moment.agent is None else charts.shorten(str(moment.agent), width)
            )
            return
        colour = charts.LINES[list(moment.values).index(moment.agent) % len(charts.LINES)]
        whose = "" if moment.agent is None else f"{charts.shorten(str(moment.agent), 80)}: "
        charts.write(canvas, left, top - 12, f"Last {charts.VALUES_SHOWN} values")
        latest = charts.number(moment.values[moment.agent][-1])
        charts.write(canvas, chart.right - charts.AXIS_WIDTH, top - 12, whose + latest, colour, right=True)
        charts.draw_values(canvas, chart, moment.values)

    def _draw_depths(self, canvas: Image.Image, depth: Depth) -> None:
        width = (self._scene.width - 3 * _MARGIN) // 2
        predicted = Rect(
            _MARGIN, self._scene.bottom + _HEADING_HEIGHT + 2, width, _DEPTH_HEIGHT - _HEADING_HEIGHT - 2 - _MARGIN
        )
        true = predicted._replace(left=predicted.right + _MARGIN)
        for rect, title, labels in ((predicted, "Predicted depth", depth.predicted), (true, "True depth", depth.true)):
            charts.write(canvas, rect.left, rect.top - 12, title)
            charts.draw_depth(canvas, rect, labels, depth.bins)
        right = f"{np.mean(depth.predicted == depth.true):.0%} right"
        charts.write(canvas, predicted.right, predicted.top - 12, right, charts.TEXT, right=True)


def _scene_size(width: int, height: int) -> tuple[int, int]:
    """Return the size at which a frame is shown. A small one grows by a whole factor, to stay sharp, if one fits."""
    scale = min(math.ceil(_MIN_HEIGHT / height), _MAX_HEIGHT / height, _MAX_WIDTH / width)
    return round(width * scale), round(height * scale)


def _even(size: int) -> int:
    return size + size % 2
