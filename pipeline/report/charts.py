"""Which charts a comparison gets, each as a figure for plotly.js."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from pipeline.report import traces
from pipeline.report.groups import Comparison, Group, shortened
from pipeline.report.run import BUSY
from pipeline.runs.bottleneck import STAGES

_MOST_INFO_CHARTS = 8
_MOST_SETTING_CHARTS = 4
_FEW_GROUPS = 4  # their table says all that a chart of scores by setting would
_LOG_AXIS_RATIO = 20  # of the largest value to the smallest
_TIME_UNITS = ((3 * 3600, 3600, "Hours"), (10 * 60, 60, "Minutes"), (0, 1, "Seconds"))  # from when, seconds, name
_INK, _GRID = "#3d4653", "#e9ecf0"


class _Subject(NamedTuple):
    title: str
    figure: str
    unit: str
    axis: str = "steps"
    from_zero: bool = False


class Chart(NamedTuple):
    title: str
    figure: dict[str, Any]  # data and layout


_SECTIONS = {
    "learning": [
        _Subject("Return by steps", "return", "Mean return"),
        _Subject("Return by time", "return", "Mean return", "seconds"),
    ],
    "evaluations": [
        _Subject("Evaluation return", "Eval/episode_reward", "Mean return"),
        _Subject("Evaluation success rate", "Eval/success_rate", "Share of episodes", from_zero=True),
    ],
    "selfplay": [
        _Subject("The learner's rating", "Selfplay/rating", "Rating"),
        _Subject("Wins against the pool", "Selfplay/win_rate", "Share of games", from_zero=True),
        _Subject("Losses against the pool", "Selfplay/loss_rate", "Share of games", from_zero=True),
    ],
    "speed": [
        _Subject("Throughput", "steps_per_second", "Steps per second", "seconds", from_zero=True),
        _Subject("Policy lag", "policy_lag", "Gradient steps", "seconds", from_zero=True),
    ],
    "training": [
        _Subject("Episode length", "length", "Steps"),
        _Subject("Entropy", "entropy", "Nats"),
        _Subject("Value loss", "value_loss", "Loss"),
        _Subject("Approximate KL", "approx_kl", "Nats"),
    ],
}


def charts_of(comparison: Comparison) -> dict[str, list[Chart]]:
    """By section. A chart for which no run has data is left out."""
    available = {key for run in comparison.runs for key in run.curves}
    infos = sorted(figure for figure, _ in available if figure.startswith("info/"))[:_MOST_INFO_CHARTS]
    sections = _SECTIONS | {"infos": [_Subject(figure, figure, "Mean") for figure in infos]}
    charts = {
        name: [_curves(comparison, subject) for subject in subjects if (subject.figure, subject.axis) in available]
        for name, subjects in sections.items()
    }
    if (BUSY[0], "seconds") in available:
        charts["speed"].append(_stages(comparison))
    keys = comparison.keys[:_MOST_SETTING_CHARTS] if len(comparison.groups) > _FEW_GROUPS else []
    return charts | {"settings": [_scores_by(key, comparison) for key in keys if charts["learning"]]}


def _curves(comparison: Comparison, subject: _Subject) -> Chart:
    scale, x_title = _x_axis(comparison, subject.axis)
    is_sparse = subject.figure.startswith("Eval/")
    data: list[traces.Trace] = []
    for group in reversed(comparison.groups):  # the best is drawn last, on top
        if curves := group.curves(subject.figure, subject.axis):
            pen = _pen_of(group, scale)
            data += traces.mean_and_band(list(curves.values()), len(group.runs), pen, is_sparse)
            if subject.figure == "return" and len(curves) > 1:
                data += traces.each_run(curves, pen)
    layout = _layout(x_title, subject.unit)
    layout["yaxis"]["rangemode"] = "tozero" if subject.from_zero else "normal"
    if len(comparison.runs) == 1 and (subject.figure, subject.axis) == ("return", "steps"):
        layout["shapes"] = list(_resume_marks(comparison.runs[0].resumed_at))
    return Chart(subject.title, {"data": data, "layout": layout})


def _stages(comparison: Comparison) -> Chart:
    """Through time for one group, and side by side for several."""
    data: list[traces.Trace] = []
    if len(comparison.groups) == 1:
        scale, x_title = _x_axis(comparison, "seconds")
        for stage, key, colour in zip(STAGES, BUSY, traces.STAGE_COLOURS, strict=True):
            if curves := list(comparison.groups[0].curves(key, "seconds").values()):
                data += traces.mean_and_band(curves, len(comparison.runs), traces.Pen(stage, colour, 1, scale))
        layout = _layout(x_title, "Share of the time")
        layout |= {"showlegend": True, "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"}}
    else:
        for group in comparison.groups[: len(traces.COLOURS)]:
            shares = [group.figures.get(key) for key in BUSY]
            data.append(traces.bars(STAGES, shares, _pen_of(group)))
        layout = _layout("Stage", "Share of the time")
        layout["xaxis"] |= {"type": "category", "showgrid": False}
    layout["yaxis"] |= {"range": [0, 1.02], "tickformat": ".0%", "hoverformat": ".0%"}
    return Chart("How busy each stage is", {"data": data, "layout": layout})


def _scores_by(key: str, comparison: Comparison) -> Chart:
    groups = [group for group in reversed(comparison.groups) if "return" in group.figures]
    numbers = [_as_number(group.settings[key]) for group in groups]
    layout = _layout(traces.literal(key), "Score")
    values: list[float] | list[str] = numbers
    if not all(map(math.isfinite, numbers)):
        values = [shortened(group.settings[key]) for group in groups]
        layout["xaxis"] |= {"type": "category", "categoryorder": "category ascending"}
    elif 0 < min(numbers) * _LOG_AXIS_RATIO <= max(numbers):
        layout["xaxis"] |= {"type": "log", "dtick": 1, "exponentformat": "power"}
    layout["xaxis"]["rangemode"] = "normal"
    data = [traces.dot(values[number], group.figures["return"], _pen_of(group)) for number, group in enumerate(groups)]
    return Chart(f"Score by {key}", {"data": data, "layout": layout})


def _as_number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _pen_of(group: Group, x_scale: float = 1) -> traces.Pen:
    return traces.Pen(group.label, traces.colour_of(group.rank), group.rank, x_scale)


def _x_axis(comparison: Comparison, axis: str) -> tuple[float, str]:
    """What to divide by, and the title."""
    if axis == "steps":
        return 1, "Steps"
    longest = max(0, *(run.seconds for run in comparison.runs))
    return next((seconds, f"{name} of training") for least, seconds, name in _TIME_UNITS if longest >= least)


def _resume_marks(steps: list[int]) -> Iterator[dict[str, Any]]:
    line = {"color": traces.GREY, "width": 1, "dash": "dash"}
    return ({"type": "line", "x0": x, "x1": x, "yref": "paper", "y0": 0, "y1": 1, "line": line} for x in steps)


def _layout(x_title: str, y_title: str) -> dict[str, Any]:
    axis = {"gridcolor": _GRID, "zeroline": False, "automargin": True, "hoverformat": ",.6~r"}
    return {
        "xaxis": axis | {"title": {"text": x_title, "standoff": 8}, "rangemode": "tozero", "linecolor": traces.GREY},
        "yaxis": axis | {"title": {"text": y_title, "standoff": 8}, "hoverformat": ",.4~r"},
        "font": {"family": "Helvetica, Arial, sans-serif", "size": 12, "color": _INK},
        "margin": {"l": 56, "r": 16, "t": 24, "b": 44},
        "hovermode": "closest",
        "hoverlabel": {"bgcolor": "white", "font": {"color": _INK}},
        "showlegend": False,  # the page has one for all its charts, and a saved figure gets its own
    }
