"""Rendering the page from the templates."""

import math
from collections import Counter
from collections.abc import Mapping
from datetime import datetime, timedelta

import jinja2
from plotly.offline import get_plotlyjs

from pipeline.report.charts import charts_of
from pipeline.report.estimates import CONFIDENCE
from pipeline.report.run import BUSY
from pipeline.report.settings import shortened
from pipeline.report.study import Study
from pipeline.report.study_charts import aggregate_charts, population_charts
from pipeline.runs.bottleneck import bottleneck
from pipeline.runs.episodes import WINDOW

_MISSING = "\N{EN DASH}"


def render_page(study: Study) -> str:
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
        "bottleneck": _bottleneck,
        "headline": _headline,
    }
    return templates.get_template("page.html").render(
        title=study.title,
        written=datetime.now().astimezone(),
        runs=study.runs,
        statuses=Counter(run.status for run in study.runs),
        unreadable=study.unreadable,
        aggregates=[(each, aggregate_charts(each)) for each in study.aggregates if len(each.tasks) > 1 or study.scales],
        populations={name: population_charts(each) for name, each in study.populations.items()},
        comparisons=[(comparison, charts_of(comparison)) for comparison in study.comparisons],
        confidence=f"{CONFIDENCE:.0%}",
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
