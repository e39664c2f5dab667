"""A figure for print: which panels it has, how they are laid out, and the file."""

import io
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Self

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pipeline.errors import ConfigError
from pipeline.report import panels
from pipeline.report.formats import CREATOR, PANELS
from pipeline.report.study import Study

Panel = Callable[[Axes], None]

# These sizes are in inches.
_NARROWEST_CURVES = 1.6
_NARROWEST_OTHER = 2.2  # the other panels have long labels or a colour bar
_Y_LABELS = 0.45
_X_LABELS = 0.7  # with the title
_LETTER = 0.065
_PANEL_HEIGHT = 1.75
_TEXT_LINE = 0.16
_STYLE = {
    "font.size": 8,
    "axes.titlesize": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e3e3e3",
    "grid.linewidth": 0.4,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.2,
    "legend.frameon": False,
    "legend.handlelength": 3,
    "savefig.dpi": 300,
    "pdf.fonttype": 42,  # embeds TrueType, since publishers refuse the default, Type 3
    "svg.hashsalt": CREATOR,
}
# These have no date, so the same runs give the same file.
_METADATA = {
    "pdf": {"Creator": CREATOR, "CreationDate": None},
    "png": {"Software": CREATOR},
    "svg": {"Creator": CREATOR, "Date": None},
}


class _Grid(NamedTuple):
    """Panels of one size, in rows."""

    panels: list[Panel]
    rows: int
    columns: int
    height: float

    @classmethod
    def of(cls, panels: list[Panel], room: float, row_height: float) -> Self:
        """Return the grid with the fewest rows, given how many panels have room in one."""
        rows = max(math.ceil(len(panels) / max(int(room), 1)), 1)
        return cls(panels, rows, math.ceil(len(panels) / rows), rows * row_height)


def render_figure(study: Study, kinds: Sequence[str], width: float, file_format: str) -> bytes:
    """Return the file of a figure that is `width` inches wide. Without `kinds` of panel, it has all that apply."""
    file = io.BytesIO()
    with matplotlib.style.context(["default", _STYLE]):
        draw_figure(study, kinds, width).savefig(file, format=file_format, metadata=_METADATA[file_format])
    return file.getvalue()


def draw_figure(study: Study, kinds: Sequence[str], width: float) -> Figure:
    chosen = _chosen_panels(study, kinds)
    longest_title = max(len(task.title) for task in study.comparisons)
    lines = [len(panels.tick_label(method).splitlines()) for method in study.methods if method.has_colour]
    curves_width = max(_NARROWEST_CURVES, _Y_LABELS + _LETTER * longest_title)
    scores_height = max(_PANEL_HEIGHT, _X_LABELS + _TEXT_LINE * len(lines) * max(lines))
    grids = [
        _Grid.of(chosen.get("curves", []), width / curves_width, _PANEL_HEIGHT),
        _Grid.of(chosen.get("iqm", []) + chosen.get("profile", []), width / _NARROWEST_OTHER, scores_height),
        _Grid.of(chosen.get("population", []), width / _NARROWEST_OTHER, _PANEL_HEIGHT),
    ]
    grids = [grid for grid in grids if grid.panels]
    heights = [grid.height for grid in grids]
    figure = Figure(figsize=(width, sum(heights)), layout="constrained")
    for part, grid in zip(figure.subfigures(len(grids), squeeze=False, height_ratios=heights).flat, grids, strict=True):
        for cell, draw in zip(part.add_gridspec(grid.rows, grid.columns), grid.panels, strict=False):
            draw(part.add_subplot(cell))
    _add_legend(figure, _legend_entries(study, list(chosen)))
    return figure


def _chosen_panels(study: Study, kinds: Sequence[str]) -> dict[str, list[Panel]]:
    available = {kind: _panels(study, kind) for kind in PANELS}
    for kind in kinds:
        if not available[kind]:
            need = "a sweep with pbt.csv" if kind == "population" else "a method with a score in every task"
            raise ConfigError(f"There is nothing to draw for --panel {kind}. It needs {need}.")
    if not kinds:
        has_spread = any(each.runs(method) > 1 for each in study.aggregates for method in each.scores)
        kinds = [kind for kind in PANELS if available[kind] and (has_spread or kind not in ("iqm", "profile"))]
    if not kinds:
        raise ConfigError("No episode has ended in these runs, so there is nothing to draw. Train for longer.")
    return {kind: available[kind] for kind in kinds}


def _panels(study: Study, kind: str) -> list[Panel]:
    if kind == "curves":
        tasks = [task for task in study.comparisons if any(group.curves("return", "steps") for group in task.groups)]
        return [partial(panels.draw_curves, comparison=task) for task in tasks]
    if kind in ("iqm", "profile"):
        draw = panels.draw_interquartile_means if kind == "iqm" else panels.draw_profiles
        return [partial(draw, aggregate=aggregate) for aggregate in study.aggregates if aggregate.profiles]
    found: list[Panel] = []
    for name, population in study.populations.items():
        found.append(partial(panels.draw_family_tree, population=population, name=name))
        found += [partial(panels.draw_schedule, population=population, key=key) for key in population.keys]
    return found


def _legend_entries(study: Study, kinds: Sequence[str]) -> list[tuple[Line2D, str]]:
    styles = []
    if "curves" in kinds or "profile" in kinds:
        styles = [(panels.line_style(method), method.name) for method in study.methods if method.has_colour]
        others = study.methods[len(styles) :]
        if others and "curves" in kinds:
            styles.append((panels.line_style(others[0]), f"the other {len(others)}"))
    if "population" in kinds:
        styles.append((panels.lineage_style(is_best=True), "Lineage of the best member"))
    return [(Line2D([], [], **style), panels.literal(name)) for style, name in styles]


def _add_legend(figure: Figure, entries: Sequence[tuple[Line2D, str]]) -> None:
    """Put a legend above the panels, in as few rows as it fits in, and make the figure higher by those."""
    lines = [line for line, _ in entries]
    names = [name for _, name in entries]
    for rows in range(1, len(entries) + 1):
        legend = figure.legend(lines, names, loc="outside upper center", ncols=math.ceil(len(entries) / rows))
        if rows == len(entries) or legend.get_window_extent().width <= figure.bbox.width:
            figure.set_figheight(figure.get_figheight() + _TEXT_LINE * (rows + 0.5))
            return
        legend.remove()
