"""The drawings beside the frame. Each fills a rectangle of a canvas."""

import heapq
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pipeline.play.readings import ActionRow, ChoiceRow, ContinuousRow, OptionRow

Colour = tuple[int, int, int]

BACKGROUND = (22, 25, 31)
TRACK = (40, 45, 55)
MUTED = (146, 155, 171)
TEXT = (232, 235, 240)
TAKEN = (255, 184, 64)
OTHER = (84, 128, 186)
LINES = (88, 214, 164), (240, 120, 150), (130, 170, 255), (200, 150, 250)  # one per agent, in turn
NEAR_TO_FAR = (253, 231, 160), (245, 150, 90), (190, 70, 115), (95, 45, 130), (30, 30, 80)
VALUES_SHOWN = 100
ROW_HEIGHT = 18
AXIS_WIDTH = 48
_FEWEST_POINTS = 8
_SMOOTHING = 3  # Pillow's lines are jagged, so they are drawn this much larger and then shrunk


class Rect(NamedTuple):
    """A rectangle of the canvas, in pixels."""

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
    """Draw text that starts at `x`, or ends there if `right`. `y` is the middle of the line."""
    ImageDraw.Draw(canvas).text((x, y), text, colour, _font(size), anchor="rm" if right else "lm")


def shorten(text: str, width: int) -> str:
    """Return text on one line, cut short with "..." if it is wider than `width` pixels."""
    text = " ".join(text.split())
    if _font(12).getlength(text) <= width:
        return text
    while text and _font(12).getlength(f"{text}...") > width:
        text = text[:-1]
    return f"{text}..."


def number(value: float) -> str:
    """Format a number in at most about seven characters."""
    size = abs(value)
    if not size < 1e6:
        return f"{value:.1e}"
    if size >= 100 or value == round(value):
        decimals = 0
    elif size >= 10:
        decimals = 1
    elif size >= 0.01:
        decimals = 2
    else:
        decimals = 3
    return f"{value:z,.{decimals}f}"


def label_width(labels: Sequence[str], most: int) -> int:
    """Return the width in pixels of the longest label, up to `most`."""
    longest = heapq.nlargest(20, labels, key=len)  # measuring is slow, and there may be thousands
    return min(most, 1 + int(max(map(_font(12).getlength, longest))))


def draw_actions(canvas: Image.Image, rect: Rect, rows: Sequence[ActionRow], labels: int) -> None:
    """Draw a label, a bar and a number for each row. `labels` is the width of the labels' column."""
    text_width = 84 if any(isinstance(row, ContinuousRow) for row in rows) else 40
    for index, row in enumerate(rows):
        middle = rect.top + index * ROW_HEIGHT + ROW_HEIGHT // 2
        bar = Rect(rect.left + labels + 8, middle - 6, rect.width - labels - 8 - text_width, 12)
        _fill(canvas, bar, 0, 1, TRACK)
        colour = MUTED if isinstance(row, OptionRow) and not row.taken else TEXT
        write(canvas, rect.left, middle, shorten(row.label, labels), colour)
        text = _draw_row(canvas, bar, row)
        write(canvas, rect.right, middle, text, colour, right=True)


def _draw_row(canvas: Image.Image, bar: Rect, row: ActionRow) -> str:
    """Draw one row's bar, and return the text that goes beside it."""
    if isinstance(row, OptionRow):
        _fill(canvas, bar, 0, row.probability, TAKEN if row.taken else OTHER)
        return f"{row.probability:.0%}"
    if isinstance(row, ChoiceRow):
        edges = np.cumsum([0, *row.probabilities])
        gap = 1 / bar.width
        for index in np.flatnonzero(row.probabilities > gap).tolist():
            _fill(canvas, bar, edges[index], edges[index + 1] - gap, TAKEN if index == row.taken else OTHER)
        return f"{row.probabilities[row.taken]:.0%}"
    span = (row.high - row.low) or 1
    mark = 2 / bar.width
    _fill(canvas, bar, (row.mean - row.std - row.low) / span, (row.mean + row.std - row.low) / span, OTHER)
    at = min(max((row.taken - row.low) / span, mark), 1 - mark)
    _fill(canvas, bar, at - mark, at + mark, TAKEN)
    return f"{number(row.mean)} ± {number(row.std)}"


def draw_values(canvas: Image.Image, rect: Rect, values: Mapping[Any, Sequence[float]]) -> None:
    """Draw one line of values per agent. A short episode is spread over the whole width."""
    low = min(min(line) for line in values.values())
    high = max(max(line) for line in values.values())
    spare = max(0.0, 0.02 * max(abs(low), abs(high), 0.5) - (high - low)) / 2  # or noise would fill the chart
    low = low - spare
    high = high + spare
    plot = Rect(rect.left, rect.top, rect.width - AXIS_WIDTH, rect.height)
    large = Image.new("RGB", (plot.width * _SMOOTHING, plot.height * _SMOOTHING), TRACK)
    draw = ImageDraw.Draw(large)
    margin = 6 * _SMOOTHING
    dot = 3 * _SMOOTHING
    all_xs = np.linspace(margin, large.width - margin, max(_FEWEST_POINTS, *map(len, values.values())))
    for index, line in enumerate(values.values()):
        xs = all_xs[: len(line)]
        ys = np.interp(line, (low, high), (large.height - margin, margin))
        colour = LINES[index % len(LINES)]
        draw.line(list(zip(xs.tolist(), ys.tolist(), strict=True)), colour, 2 * _SMOOTHING)
        draw.ellipse((xs[-1] - dot, ys[-1] - dot, xs[-1] + dot, ys[-1] + dot), colour)
    canvas.paste(large.reduce(_SMOOTHING), (plot.left, plot.top))
    write(canvas, rect.right, rect.top + 7, number(high), right=True)
    write(canvas, rect.right, rect.bottom - 7, number(low), right=True)


def draw_depth(canvas: Image.Image, rect: Rect, labels: np.ndarray, bins: int) -> None:
    stops = np.linspace(0, max(1, bins - 1), len(NEAR_TO_FAR))
    pixels = np.stack([np.interp(labels, stops, channel) for channel in zip(*NEAR_TO_FAR, strict=True)], axis=-1)
    image = Image.fromarray(pixels.astype(np.uint8)).resize((rect.width, rect.height), Image.Resampling.NEAREST)
    canvas.paste(image, (rect.left, rect.top))


def _fill(canvas: Image.Image, bar: Rect, start: float, end: float, colour: Colour) -> None:
    """Colour a bar from `start` to `end`, which are shares of its width."""
    left, right = (bar.left + round(min(max(share, 0), 1) * bar.width) for share in (start, end))
    if right > left:
        canvas.paste(colour, (left, bar.top, right, bar.bottom))


@cache
def _font(size: int) -> Any:
    return ImageFont.load_default(size)  # it comes with Pillow, so every machine draws the same
