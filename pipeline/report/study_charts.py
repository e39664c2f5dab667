"""The page's charts that belong to no one task: scores across tasks, and the history of a population."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from pipeline.report import traces
from pipeline.report.aggregates import Aggregate
from pipeline.report.charts import Chart, layout_of, set_up_axis
from pipeline.report.methods import COLOURS, GREY, Method
from pipeline.report.population import Population, Turn

_LEGEND: dict[str, Any] = {"showlegend": True, "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"}}


def aggregate_charts(aggregate: Aggregate) -> list[Chart]:
    if not aggregate.profiles:
        return []
    return [_interquartile_means(aggregate), _profiles(aggregate)]


def population_charts(population: Population) -> list[Chart]:
    return [_family_tree(population), *(_schedule(population, key) for key in population.keys)]


def _interquartile_means(aggregate: Aggregate) -> Chart:
    data = []
    for method in aggregate.profiles:
        value, low, high = aggregate.interquartile_means[method]
        trace = traces.dot(method.name, value, _style_of(method))
        if math.isfinite(low):
            trace["error_y"] = {"array": [high - value], "arrayminus": [value - low], "color": method.colour}
        data.append(trace)
    layout = layout_of("Method", traces.literal(f"IQM of {aggregate.unit}"))
    layout["xaxis"] |= {"type": "category", "showgrid": False}
    return Chart("Interquartile mean", {"data": data, "layout": layout})


def _profiles(aggregate: Aggregate) -> Chart:
    data = []
    for method, profile in aggregate.profiles.items():
        x, value, low, high = profile.as_steps()
        if np.isfinite(low).all():
            data.append(traces.shaded(x, low, high, _style_of(method)))
        data.append(traces.line(x, value, _style_of(method), width=2) | {"showlegend": True})
    layout = layout_of(traces.literal(f"Threshold of {aggregate.unit}"), "Share of runs above it") | _LEGEND
    layout["xaxis"]["rangemode"] = "normal"
    return Chart("Performance profile", {"data": data, "layout": layout})


def _family_tree(population: Population) -> Chart:
    turns = list(population.turns.values())
    edges = [
        (turn, [before.generation, turn.generation], [before.member, turn.member])
        for turn in turns
        if (before := population.before(turn))
    ]
    data = _lineages(population, edges)
    scored = [turn for turn in turns if math.isfinite(turn.score)]
    shading = {
        "color": [turn.score for turn in scored],
        "colorscale": "Viridis",
        "colorbar": {"title": {"text": "Score"}},
    }
    data.append(_dots(scored, shading))
    data.append(_dots([turn for turn in turns if not math.isfinite(turn.score)], {"color": GREY, "symbol": "x"}))
    layout = layout_of("Generation", "Member")
    layout["xaxis"] |= {"rangemode": "normal", "dtick": turns[-1].generation // 10 + 1}
    layout["yaxis"] |= {"autorange": "reversed", "dtick": max(turn.member for turn in turns) // 16 + 1}
    return Chart("Family tree", {"data": data, "layout": layout})


def _dots(turns: Sequence[Turn], marker: dict[str, Any]) -> traces.Trace:
    return {
        "x": [turn.generation for turn in turns],
        "y": [turn.member for turn in turns],
        "text": list(map(_description, turns)),
        "mode": "markers",
        "marker": marker | {"size": 11},
        "hoverinfo": "text",
        "showlegend": False,
    }


def _description(turn: Turn) -> str:
    score = f"score {turn.score:.4g}" if math.isfinite(turn.score) else "no score"
    lines = [f"Member {turn.member}: {score} at {turn.steps:,} steps", *map("=".join, turn.values.items())]
    return "<br>".join(map(traces.literal, lines))


def _schedule(population: Population, key: str) -> Chart:
    layout = layout_of("Steps", traces.literal(key))
    texts = [turn.values[key] for turn in population.turns.values()]
    shown = [traces.literal(each) if isinstance(each, str) else each for each in set_up_axis(layout["yaxis"], texts)]
    heights = dict(zip(texts, shown, strict=True))
    segments = []
    for turn in population.turns.values():
        steps, values = population.segment(turn, key)
        segments.append((turn, steps, [heights[value] for value in values]))
    return Chart(f"Schedule of {key}", {"data": _lineages(population, segments), "layout": layout})


def _lineages(population: Population, segments: Iterable[tuple[Turn, Sequence, Sequence]]) -> list[traces.Trace]:
    """Return two traces of the turns' segments: those of the best member's lineage, on top of all the others."""
    others: traces.Trace = {"name": "The others", "line": {"color": GREY, "width": 1.5}, "x": [], "y": []}
    best: traces.Trace = {"name": "Lineage of the best", "line": {"color": COLOURS[-1], "width": 3}, "x": [], "y": []}
    lineage = population.best_lineage()
    for turn, x, y in segments:
        trace = best if turn in lineage else others
        trace["x"] += [*x, None]  # a gap, before the next segment
        trace["y"] += [*y, None]
    return [trace | {"mode": "lines"} for trace in (others, best)]


def _style_of(method: Method) -> traces.Style:
    return traces.Style(method.name, method.colour, method.position + 1)
