"""The drawings beside the frame. Each fills a box of a canvas."""

import heapq
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pipeline.play.readings import Choice, Dial, Option, Row

Colour = tuple[int, int, int]

BACKGROUND, TRACK, MUTED, TEXT = (22, 25, 31), (40, 45, 55), (146, 155, 171), (232, 235, 240)
TAKEN, OTHER = (255, 184, 64), (84, 128, 186)
LINES = (88, 214, 164), (240, 120, 150), (130, 170, 255), (200, 150, 250)  # one per agent, in turn
NEAR_TO_FAR = (253, 231, 160), (245, 150, 90), (190, 70, 115), (95, 45, 130), (30, 30, 80)
VALUES_SHOWN = 100
ROW_HEIGHT = 18
AXIS_WIDTH = 48
_FEWEST_PLACES = 8
_SMOOTHING = 3  # Pillow's lines are jagged, so they are drawn this much larger and then shrunk


class Box(NamedTuple):
    left: int
    top: int
    width: int
    height: int

    @property
    def right(self) -> int:
        return self.left + self.width

    @property
    def bottom(self) -> int:
        return self.top + self.height


def write(
    canvas: Image.Image, x: int, y: int, text: str, colour: Colour = MUTED, size: int = 12, right: bool = False
) -> None:
    """From `x`, or up to it if `right`; `y` is the line's middle."""
    ImageDraw.Draw(canvas).text((x, y), text, colour, _font(size), anchor="rm" if right else "lm")


def shorten(text: str, width: int) -> str:
    text = " ".join(text.split())
    if _font(12).getlength(text) <= width:
        return text
    while text and _font(12).getlength(f"{text}...") > width:
        text = text[:-1]
    return f"{text}..."


def number(value: float) -> str:
    """At most about seven characters."""
    size = abs(value)
    if not size < 1e6:
        return f"{value:.1e}"
    decimals = 0 if size >= 100 or value == round(value) else 1 if size >= 10 else 2 if size >= 0.01 else 3
    return f"{value:z,.{decimals}f}"


def label_width(labels: Sequence[str], most: int) -> int:
    longest = heapq.nlargest(20, labels, key=len)  # measuring is slow, and there may be thousands
    return min(most, 1 + int(max(map(_font(12).getlength, longest))))


def draw_actions(canvas: Image.Image, box: Box, rows: Sequence[Row], labels: int) -> None:
    """`labels` is the width of their column."""
    figures = 84 if any(isinstance(row, Dial) for row in rows) else 40
    for index, row in enumerate(rows):
        middle = box.top + index * ROW_HEIGHT + ROW_HEIGHT // 2
        bar = Box(box.left + labels + 8, middle - 6, box.width - labels - 8 - figures, 12)
        _fill(canvas, bar, 0, 1, TRACK)
        colour = MUTED if isinstance(row, Option) and not row.taken else TEXT
        write(canvas, box.left, middle, shorten(row.label, labels), colour)
        write(canvas, box.right, middle, _draw_row(canvas, bar, row), colour, right=True)


def _draw_row(canvas: Image.Image, bar: Box, row: Row) -> str:
    """Gives the figure that goes beside it."""
    if isinstance(row, Option):
        _fill(canvas, bar, 0, row.probability, TAKEN if row.taken else OTHER)
        return f"{row.probability:.0%}"
    if isinstance(row, Choice):
        edges, gap = np.cumsum([0, *row.probabilities]), 1 / bar.width
        for index in np.flatnonzero(row.probabilities > gap).tolist():
            _fill(canvas, bar, edges[index], edges[index + 1] - gap, TAKEN if index == row.taken else OTHER)
        return f"{row.probabilities[row.taken]:.0%}"
    span, mark = (row.high - row.low) or 1, 2 / bar.width
    _fill(canvas, bar, (row.mean - row.std - row.low) / span, (row.mean + row.std - row.low) / span, OTHER)
    at = min(max((row.taken - row.low) / span, mark), 1 - mark)
    _fill(canvas, bar, at - mark, at + mark, TAKEN)
    return f"{number(row.mean)} ± {number(row.std)}"


def draw_values(canvas: Image.Image, box: Box, values: Mapping[Any, Sequence[float]]) -> None:
    """One line per agent. A short episode is spread over the width too, since a board game never fills it."""
    low, high = (extreme(extreme(line) for line in values.values()) for extreme in (min, max))
    spare = max(0.0, 0.02 * max(abs(low), abs(high), 0.5) - (high - low)) / 2  # or noise would fill the chart
    low, high = low - spare, high + spare
    plot = Box(box.left, box.top, box.width - AXIS_WIDTH, box.height)
    large = Image.new("RGB", (plot.width * _SMOOTHING, plot.height * _SMOOTHING), TRACK)
    draw, margin, dot = ImageDraw.Draw(large), 6 * _SMOOTHING, 3 * _SMOOTHING
    places = np.linspace(margin, large.width - margin, max(_FEWEST_PLACES, *map(len, values.values())))
    for index, line in enumerate(values.values()):
        xs = places[: len(line)]
        ys = np.interp(line, (low, high), (large.height - margin, margin))
        colour = LINES[index % len(LINES)]
        draw.line(list(zip(xs.tolist(), ys.tolist(), strict=True)), colour, 2 * _SMOOTHING)
        draw.ellipse((xs[-1] - dot, ys[-1] - dot, xs[-1] + dot, ys[-1] + dot), colour)
    canvas.paste(large.reduce(_SMOOTHING), plot[:2])
    write(canvas, box.right, box.top + 7, number(high), right=True)
    write(canvas, box.right, box.bottom - 7, number(low), right=True)


def draw_depth(canvas: Image.Image, box: Box, labels: np.ndarray, bins: int) -> None:
    stops = np.linspace(0, max(1, bins - 1), len(NEAR_TO_FAR))
    pixels = np.stack([np.interp(labels, stops, channel) for channel in zip(*NEAR_TO_FAR, strict=True)], axis=-1)
    canvas.paste(Image.fromarray(pixels.astype(np.uint8)).resize(box[2:], Image.Resampling.NEAREST), box[:2])


def _fill(canvas: Image.Image, bar: Box, start: float, end: float, colour: Colour) -> None:
    """Between two shares of the bar's width."""
    left, right = (bar.left + round(min(max(share, 0), 1) * bar.width) for share in (start, end))
    if right > left:
        canvas.paste(colour, (left, bar.top, right, bar.bottom))


@cache
def _font(size: int) -> Any:
    return ImageFont.load_default(size)  # it comes with Pillow, so every machine draws the same
