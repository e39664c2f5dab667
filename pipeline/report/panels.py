"""The panels of a printed figure. Each function draws on matplotlib's axes."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from pipeline.report.aggregates import Aggregate
from pipeline.report.axes import as_numbers, is_logarithmic
from pipeline.report.curves import aligned
from pipeline.report.estimates import CurveEstimate, mean_curve
from pipeline.report.groups import Comparison
from pipeline.report.methods import COLOURS, GREY, Method, natural_order
from pipeline.report.population import Population
from pipeline.report.settings import shortened

# Each colour has its own dashes and marker, so that a figure can be read in greyscale.
_DASHES = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1, 1, 1)), (0, (2, 2)), (0, (8, 2)), (0, (3, 1, 1, 1, 1, 1)), "-")
_MARKERS = "os^Dv<>X"
_MARKER_SPACING = 0.25  # as a share of the panel's diagonal
_FEW_POINTS = 8
_LONGEST_LINE = 24  # letters; a longer name would leave its panel no room
_INK = "#222222"
_FAINT_INK = "#999999"


def line_style(method: Method) -> dict[str, Any]:
    if not method.has_colour:
        return {"color": GREY, "linewidth": 0.6, "zorder": 1.5}
    return {"color": method.colour, "linestyle": _DASHES[method.position], "marker": _MARKERS[method.position]}


def literal(text: str) -> str:
    """Escape a text for matplotlib, which sets what is between dollar signs as mathematics."""
    return text.encode(errors="replace").decode().replace("$", r"\$")


def tick_label(method: Method) -> str:
    return literal(textwrap.fill(method.name, _LONGEST_LINE, break_on_hyphens=False))


def draw_curves(axes: Axes, comparison: Comparison) -> None:
    """Draw each method's mean return. Where only some of its runs have data, the line is thin and has no band."""
    for group in comparison.groups:
        curves = list(group.curves("return", "steps").values())
        if not curves:
            continue
        x, values = aligned(curves)
        mean = mean_curve(x, values)
        whole = np.isfinite(values).all(axis=0)
        if not whole.all():
            axes.plot(x, mean.value, color=group.method.colour, linewidth=0.4)
        _draw_line(axes, CurveEstimate(*(field[whole] for field in mean)), group.method)
    axes.set_title(literal(comparison.title), wrap=True)
    axes.set_ylabel("Return")
    _set_up_steps(axes)


def draw_interquartile_means(axes: Axes, aggregate: Aggregate) -> None:
    shown = {method: each for method, each in aggregate.interquartile_means.items() if method.has_colour}
    for row, (method, estimate) in enumerate(shown.items()):
        axes.plot([estimate.low, estimate.high], [row, row], color=method.colour, marker="|", markeredgewidth=1)
        axes.plot(estimate.value, row, **line_style(method), markersize=5)
    axes.set_yticks(range(len(shown)), [tick_label(method) for method in shown])
    axes.set(ylim=(len(shown) - 0.5, -0.5), title="Interquartile mean", xlabel=_capitalized(aggregate.unit))
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="y", visible=False)
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))


def draw_profiles(axes: Axes, aggregate: Aggregate) -> None:
    for method, profile in aggregate.profiles.items():
        _draw_line(axes, profile.as_steps(), method)
    axes.set(title="Performance profile", xlabel=f"{_capitalized(aggregate.unit)} threshold", ylim=(-0.03, 1.03))
    axes.set_ylabel("Share of runs above")
    axes.margins(x=0)


def draw_family_tree(axes: Axes, population: Population, name: str) -> None:
    """Draw a dot for each member in each generation, joined to the one whose weights it began with."""
    best = population.best_lineage()
    turns = list(population.turns.values())
    for turn in turns:
        if before := population.before(turn):
            axes.plot([before.generation, turn.generation], [before.member, turn.member], **lineage_style(turn in best))
    generations, members, scores = np.array([(turn.generation, turn.member, turn.score) for turn in turns]).T
    scored = np.isfinite(scores)
    dots: dict[str, Any] = {"s": 16, "zorder": 4, "linewidths": 0.5}
    axes.scatter(generations[~scored], members[~scored], marker="x", color=_INK, **dots)
    if scored.any():
        shaded = axes.scatter(generations[scored], members[scored], c=scores[scored], edgecolors=_INK, **dots)
        axes.figure.colorbar(shaded, ax=axes, label="Score")
    axes.set_title(literal(f"Family tree of {name}"), wrap=True)
    axes.set(xlabel="Generation", ylabel="Member", ylim=(members.max() + 0.5, members.min() - 0.5))
    axes.grid(visible=False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))


def draw_schedule(axes: Axes, population: Population, key: str) -> None:
    """Draw the value of a tuned key in each member's generations, joined to the value before it."""
    texts = [turn.values[key] for turn in population.turns.values()]
    numbers = as_numbers(texts)
    if numbers is None:
        choices = sorted(set(texts), key=natural_order)
        numbers = [choices.index(text) for text in texts]
        axes.set_yticks(range(len(choices)), [literal(shortened(choice)) for choice in choices])
    elif is_logarithmic(numbers):
        axes.set_yscale("log")
    heights = dict(zip(texts, numbers, strict=True))
    best = population.best_lineage()
    for turn in population.turns.values():
        steps, values = population.segment(turn, key)
        axes.plot(steps, [heights[value] for value in values], **lineage_style(turn in best))
    axes.set_title(literal(f"Schedule of {key}"), wrap=True)
    _set_up_steps(axes)


def lineage_style(is_best: bool) -> dict[str, Any]:
    return {"color": _INK, "linewidth": 1.5, "zorder": 3} if is_best else {"color": _FAINT_INK, "linewidth": 0.6}


def _draw_line(axes: Axes, curve: CurveEstimate, method: Method) -> None:
    if method.has_colour:
        axes.fill_between(curve.x, curve.low, curve.high, color=method.colour, alpha=0.18, linewidth=0)
    # Each method's markers start at another place, so that equal lines do not hide each other's.
    start = _MARKER_SPACING * (method.position * 3 % len(COLOURS) + 0.5) / len(COLOURS)
    spacing = (start, _MARKER_SPACING) if len(curve.x) > _FEW_POINTS else None
    axes.plot(curve.x, curve.value, **line_style(method), markevery=spacing)


def _set_up_steps(axes: Axes) -> None:
    axes.set_xlabel("Steps")
    axes.set_xlim(left=0)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))


def _capitalized(text: str) -> str:
    return literal(text[0].upper() + text[1:])
