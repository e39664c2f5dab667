"""Reading the run folders, and rendering the page from the templates."""

import math
from collections import Counter
from collections.abc import Mapping
from datetime import datetime, timedelta
from pathlib import Path

import jinja2
from plotly.offline import get_plotlyjs

from pipeline.errors import ConfigError, PipelineError
from pipeline.report.charts import charts_of
from pipeline.report.faults import abridged
from pipeline.report.groups import compare, shortened
from pipeline.report.run import BUSY, Run, read_run
from pipeline.report.traces import COLOURS, colour_of
from pipeline.runs.bottleneck import bottleneck
from pipeline.runs.episodes import WINDOW

_POINTS_IN_A_CHART = 6000  # shared among the runs, so that a large sweep's page stays small
_MIN_POINTS_IN_A_CURVE = 50
_MAX_POINTS_IN_A_CURVE = 300
_MISSING = "\N{EN DASH}"


def read_runs(folders: Mapping[str, Path]) -> tuple[list[Run], dict[str, str]]:
    """Return the runs that can be read, and why each of the others cannot."""
    points = min(max(_POINTS_IN_A_CHART // len(folders), _MIN_POINTS_IN_A_CURVE), _MAX_POINTS_IN_A_CURVE)
    runs = []
    unreadable = {}
    for name, path in folders.items():
        try:
            runs.append(read_run(name, path, points))
        except Exception as error:  # a folder can be damaged in any way, and must not cost the others their page
            text = str(error) if isinstance(error, PipelineError) else f"{type(error).__name__}: {error}"
            unreadable[name] = abridged(text)
    if not runs:
        raise ConfigError("No run can be read." + "".join(f"\n  {name}: {why}" for name, why in unreadable.items()))
    return runs, unreadable


def render(title: str, runs: list[Run], unreadable: Mapping[str, str]) -> str:
    """Return the page's HTML."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("pipeline.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    templates.filters |= {
        "number": _number,
        "duration": _duration,
        "shortened": shortened,
        "colour": colour_of,
        "bottleneck": _bottleneck,
        "headline": _headline,
    }
    return templates.get_template("page.html").render(
        title=title,
        written=datetime.now().astimezone(),
        runs=runs,
        statuses=Counter(run.status for run in runs),
        unreadable=unreadable,
        comparisons=[(comparison, charts_of(comparison)) for comparison in compare(runs)],
        coloured=len(COLOURS),
        window=WINDOW,
        plotly=get_plotlyjs(),
    )


def _number(value: float | None) -> str:
    if value is None or not math.isfinite(value):
        return _MISSING
    if isinstance(value, int) or value == 0 or 1000 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:.1f}" if 10 <= abs(value) < 1000 else f"{value:#.3g}"


def _duration(seconds: float) -> str:
    if 60 <= seconds < math.inf:
        return str(timedelta(seconds=round(seconds)))
    return f"{seconds:.1f} s"


def _bottleneck(stats: Mapping[str, float]) -> str:
    if not all(key in stats for key in BUSY):
        return _MISSING
    stage = bottleneck(stats)
    return f"{stage}, {stats[f'{stage}_busy']:.0%}"


def _headline(text: str) -> str:
    """Return a text's first and last lines, which in a traceback say what failed and how."""
    first, *rest = text.splitlines() or [""]
    return f"{first} … {rest[-1].strip()}" if rest else first
