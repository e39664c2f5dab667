"""Lines, bands and bars for plotly.js. They are plain dictionaries, as plotly.py's checks take seconds on a sweep."""

import html
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pipeline.report.curves import Curve, band_of
from pipeline.report.methods import COLOURS, GREY

Trace = dict[str, Any]

STAGE_COLOURS = COLOURS[2:5]
_FEW_POINTS = 3  # a line with this few points is easily missed without markers
_MAX_MARKERS = 40


class Style(NamedTuple):
    """How the traces of one group are named, coloured and scaled."""

    name: str
    colour: str
    rank: int  # the group's rank, by which the page shows and hides it
    x_scale: float = 1.0


def mean_and_band(curves: Sequence[Curve], runs: int, style: Style, markers: bool = False) -> Iterator[Trace]:
    """Yield a group's band and mean. The mean is solid where all its `runs` have data, and dotted elsewhere."""
    band = band_of(curves)
    is_coloured = style.colour != GREY
    if len(curves) > 1 and is_coloured:
        yield shaded(band.x, band.low, band.high, style)
    whole = band.runs == runs
    partial = np.convolve(~whole, [1, 1, 1])[1:-1] > 0  # with its neighbours, so that the two lines meet
    has_markers = len(band.x) <= _FEW_POINTS or (markers and is_coloured and len(band.x) <= _MAX_MARKERS)
    for shown, dash in ((partial, "dot"), (whole, "solid")):
        if not shown.any():
            continue
        span = slice(shown.argmax(), len(shown) - shown[::-1].argmax())
        trace = line(band.x[span], np.where(shown, band.mean, np.nan)[span], style, 2 if is_coloured else 1, dash)
        trace["showlegend"] = is_coloured and (dash == "solid" or not whole.any())
        if has_markers:
            trace |= {"mode": "lines+markers", "marker": {"size": 5}}
        if runs > 1:
            trace["customdata"] = band.runs[span].tolist()
            trace["hovertemplate"] = _hover(f"%{{y}} at %{{x}}<br>mean of %{{customdata}} of {runs} runs")
        yield trace


def shaded(x: np.ndarray, low: np.ndarray, high: np.ndarray, style: Style) -> Trace:
    outline = line(np.r_[x, x[::-1]], np.r_[high, low[::-1]], style, width=0)
    return outline | {"fill": "toself", "fillcolor": style.colour, "opacity": 0.16, "hoverinfo": "skip"}


def each_run(curves: Mapping[str, Curve], style: Style) -> Iterator[Trace]:
    """Yield one line for each run, hidden until the reader asks for them."""
    for name, curve in curves.items():
        trace = line(curve.x, curve.y, style._replace(name=name), width=1)
        yield trace | {"opacity": 0.6, "visible": False, "isOneRun": True}


def bars(names: Sequence[str], heights: Sequence[float | None], style: Style) -> Trace:
    shape = {"type": "bar", "x": names, "y": heights, "marker": {"color": style.colour}}
    return _named(style) | shape | {"hovertemplate": _hover("%{x}: %{y}")}


def dot(x: float | str, y: float, style: Style) -> Trace:
    shape = {"x": [literal(x) if isinstance(x, str) else x], "y": [y], "mode": "markers", "showlegend": False}
    return _named(style) | shape | {"marker": {"color": style.colour, "size": 8}, "hovertemplate": _hover("%{y}")}


def line(x: np.ndarray, y: np.ndarray, style: Style, width: float, dash: str = "solid") -> Trace:
    return _named(style) | {
        "x": _rounded(x / style.x_scale, 6),
        "y": _rounded(y, 5),
        "mode": "lines",
        "line": {"color": style.colour, "width": width, "dash": dash},
        "showlegend": False,
        "hovertemplate": _hover("%{y} at %{x}"),
    }


def _named(style: Style) -> Trace:
    name = literal(style.name)
    return {"name": name, "legendgroup": name, "legendrank": style.rank, "rank": style.rank}


def literal(text: str) -> str:
    """Escape a text for plotly, which reads tags and entities in any text, and %{...} in some."""
    return html.escape(text, quote=False).replace("%", "&#37;")


def _hover(text: str) -> str:
    return f"<b>%{{fullData.name}}</b><br>{text}<extra></extra>"


def _rounded(values: Iterable[float], digits: int) -> list[float | None]:
    return [float(f"{value:.{digits}g}") if math.isfinite(value) else None for value in values]
