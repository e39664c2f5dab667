"""The charts of a comparison, each as a figure for plotly.js."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from pipeline.report import ratings, traces
from pipeline.report.axes import as_numbers, is_logarithmic
from pipeline.report.chart_spec import LEARNER_CHARTS, ChartSpec
from pipeline.report.groups import Comparison, RunGroup
from pipeline.report.methods import GREY
from pipeline.report.run import BUSY
from pipeline.report.settings import shortened
from pipeline.runs.bottleneck import STAGES

_MAX_INFO_CHARTS = 8
_MAX_SETTING_CHARTS = 4
_FEW_GROUPS = 4  # up to this many, the table of groups says all that a chart of scores by setting would
_TEXT_COLOUR = "#3d4653"
_GRID_COLOUR = "#e9ecf0"


class Chart(NamedTuple):
    """One chart of the page."""

    title: str
    figure: dict[str, Any]  # data and layout


_SECTIONS = {
    "learning": [
        ChartSpec("Return by steps", "return", "Mean return"),
        ChartSpec("Return by time", "return", "Mean return", "seconds"),
    ],
    "evaluations": [
        ChartSpec("Evaluation return", "Eval/episode_reward", "Mean return"),
        ChartSpec("Evaluation success rate", "Eval/success_rate", "Share of episodes", from_zero=True),
    ],
    "speed": [
        ChartSpec("Throughput", "steps_per_second", "Steps per second", "seconds", from_zero=True),
        ChartSpec("Policy lag", "policy_lag", "Gradient steps", "seconds", from_zero=True),
    ],
    "training": [ChartSpec("Episode length", "length", "Steps"), *LEARNER_CHARTS],
}


def charts_of(comparison: Comparison) -> dict[str, list[Chart]]:
    """Return the charts by section of the page. A chart for which no run has data is left out."""
    available = {key for run in comparison.runs for key in run.curves}
    infos = sorted(metric for metric, _ in available if metric.startswith("info/"))[:_MAX_INFO_CHARTS]
    sections = _SECTIONS | {
        "ratings": ratings.charts_for(metric for metric, _ in available),
        "infos": [ChartSpec(metric, metric, "Mean") for metric in infos],
    }
    charts = {
        name: [_curves(comparison, spec) for spec in specs if (spec.metric, spec.axis) in available]
        for name, specs in sections.items()
    }
    if (BUSY[0], "seconds") in available:
        charts["speed"].append(_stages(comparison))
    charts["settings"] = []
    if charts["learning"] and len(comparison.groups) > _FEW_GROUPS:
        charts["settings"] = [_scores_by(key, comparison) for key in comparison.keys[:_MAX_SETTING_CHARTS]]
    return charts


def _curves(comparison: Comparison, spec: ChartSpec) -> Chart:
    """Return the chart of one metric, with a mean and a band for each group."""
    scale, x_title = _x_axis(comparison, spec.axis)
    is_sparse = spec.metric.startswith("Eval/")
    data: list[traces.Trace] = []
    for group in reversed(comparison.groups):  # the best is drawn last, on top
        curves = group.curves(spec.metric, spec.axis)
        if curves:
            style = _style_of(group, scale)
            data += traces.mean_and_band(list(curves.values()), len(group.runs), style, is_sparse)
            if spec.metric == "return" and len(curves) > 1:
                data += traces.each_run(curves, style)
    layout = layout_of(x_title, spec.unit)
    layout["yaxis"]["rangemode"] = "tozero" if spec.from_zero else "normal"
    if len(comparison.runs) == 1 and (spec.metric, spec.axis) == ("return", "steps"):
        layout["shapes"] = list(_resume_marks(comparison.runs[0].resumed_at))
    return Chart(spec.title, {"data": data, "layout": layout})


def _stages(comparison: Comparison) -> Chart:
    """Return the chart of how busy each stage is: curves over time for one group, and bars for several."""
    data: list[traces.Trace] = []
    if len(comparison.groups) == 1:
        scale, x_title = _x_axis(comparison, "seconds")
        for stage, key, colour in zip(STAGES, BUSY, traces.STAGE_COLOURS, strict=True):
            curves = list(comparison.groups[0].curves(key, "seconds").values())
            if curves:
                data += traces.mean_and_band(
                    curves, len(comparison.runs), traces.Style(stage, colour, rank=1, x_scale=scale)
                )
        layout = layout_of(x_title, "Share of the time")
        layout |= {"showlegend": True, "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"}}
    else:
        for group in comparison.groups:
            if group.method.has_colour:
                shares = [group.stats.get(key) for key in BUSY]
                data.append(traces.bars(STAGES, shares, _style_of(group)))
        layout = layout_of("Stage", "Share of the time")
        layout["xaxis"] |= {"type": "category", "showgrid": False}
    layout["yaxis"] |= {"range": [0, 1.02], "tickformat": ".0%", "hoverformat": ".0%"}
    return Chart("How busy each stage is", {"data": data, "layout": layout})


def _scores_by(key: str, comparison: Comparison) -> Chart:
    """Return the chart of each group's score against its value of one setting."""
    groups = [group for group in reversed(comparison.groups) if "return" in group.stats]
    layout = layout_of(traces.literal(key), "Score")
    values = set_up_axis(layout["xaxis"], [group.settings[key] for group in groups])
    data = [traces.dot(values[number], group.stats["return"], _style_of(group)) for number, group in enumerate(groups)]
    return Chart(f"Score by {key}", {"data": data, "layout": layout})


def set_up_axis(axis: dict[str, Any], settings: list[str]) -> list[float] | list[str]:
    """Make an axis suit these values of a setting, and return them as it needs them."""
    axis["rangemode"] = "normal"
    numbers = as_numbers(settings)
    if numbers is None:
        axis |= {"type": "category", "categoryorder": "category ascending"}
        return list(map(shortened, settings))
    if is_logarithmic(numbers):
        axis |= {"type": "log", "dtick": 1, "exponentformat": "power"}
    return numbers


def _style_of(group: RunGroup, x_scale: float = 1) -> traces.Style:
    return traces.Style(group.label, group.method.colour, group.rank, x_scale)


def _x_axis(comparison: Comparison, axis: str) -> tuple[float, str]:
    """Return the number that the axis's values are divided by, and its title."""
    if axis == "steps":
        return 1, "Steps"
    longest = max(0, *(run.seconds for run in comparison.runs))
    if longest >= 3 * 3600:
        return 3600, "Hours of training"
    if longest >= 10 * 60:
        return 60, "Minutes of training"
    return 1, "Seconds of training"


def _resume_marks(steps: list[int]) -> Iterator[dict[str, Any]]:
    line = {"color": GREY, "width": 1, "dash": "dash"}
    return ({"type": "line", "x0": x, "x1": x, "yref": "paper", "y0": 0, "y1": 1, "line": line} for x in steps)


def layout_of(x_title: str, y_title: str) -> dict[str, Any]:
    axis = {"gridcolor": _GRID_COLOUR, "zeroline": False, "automargin": True, "hoverformat": ",.6~r"}
    return {
        "xaxis": axis | {"title": {"text": x_title, "standoff": 8}, "rangemode": "tozero", "linecolor": GREY},
        "yaxis": axis | {"title": {"text": y_title, "standoff": 8}, "hoverformat": ",.4~r"},
        "font": {"family": "Helvetica, Arial, sans-serif", "size": 12, "color": _TEXT_COLOUR},
        "margin": {"l": 56, "r": 16, "t": 24, "b": 44},
        "hovermode": "closest",
        "hoverlabel": {"bgcolor": "white", "font": {"color": _TEXT_COLOUR}},
        "showlegend": False,  # the page has one for all its charts, and a saved figure gets its own
    }
