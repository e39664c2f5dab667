"""The scores of a study as a LaTeX tabular, for the booktabs package."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from pipeline.report.estimates import CONFIDENCE, Estimate, mean_score
from pipeline.report.formats import LATEX_FIRST_LINE
from pipeline.report.methods import Method
from pipeline.report.study import Study

_SIGNIFICANT_DIGITS = 3
_ESCAPES = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    # At the start of a row, these would be read as arguments of the command before it.
    | {sign: f"{{{sign}}}" for sign in "[*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "\N{HORIZONTAL ELLIPSIS}": r"\ldots{}",
    }
)


def render_latex(study: Study) -> str:
    """Return a table of tasks and methods. The longer of the two lists goes down the page."""
    methods = study.methods
    tasks = [
        [
            _escaped(task.title),
            *_cells(methods, {g.method: mean_score(np.array(g.scores)) for g in task.groups if g.scores}),
        ]
        for task in study.comparisons
    ]
    totals = [
        [_escaped(f"IQM of {aggregate.unit}"), *_cells(methods, aggregate.interquartile_means)]
        for aggregate in study.aggregates
    ]
    rows = [["Task", *(_escaped(method.name) for method in methods)], *tasks, *totals]
    rules = {1, 1 + len(tasks)}  # the rows with a rule above them
    if len(methods) > len(tasks) + len(totals):
        rows = [list(column) for column in zip(*rows, strict=True)]
        rows[0][0] = "Method"
        rules = {1}
    counts = sorted({len(group.scores) for task in study.comparisons for group in task.groups if group.scores})
    lines = [
        rf"{LATEX_FIRST_LINE} It needs \usepackage{{booktabs}}.",
        f"% A task has the mean return of {' or '.join(map(str, counts))} run(s). IQM is the interquartile mean.",
        f"% Brackets hold {CONFIDENCE:.0%} bootstrap intervals, which are stratified by task.",
        rf"\begin{{tabular}}{{l{'c' * (len(rows[0]) - 1)}}}",
        r"\toprule",
    ]
    for number, row in enumerate(rows):
        if number in rules:
            lines.append(r"\midrule")
        lines.append(" & ".join(row) + r" \\")
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])


def _cells(methods: Sequence[Method], estimates: Mapping[Method, Estimate]) -> list[str]:
    """Return each method's cell. All have the same number of decimals, so that they are easy to compare."""
    largest = max((abs(estimate.value) for estimate in estimates.values()), default=0) or 1
    decimals = max(_SIGNIFICANT_DIGITS - 1 - math.floor(math.log10(largest)), 0)
    return [_cell(estimates[method], decimals) if method in estimates else "--" for method in methods]


def _cell(estimate: Estimate, decimals: int) -> str:
    value, low, high = (f"{number:z.{decimals}f}" for number in estimate)
    return rf"${value}$ {{\scriptsize $[{low}, {high}]$}}" if math.isfinite(estimate.low) else f"${value}$"


def _escaped(text: str) -> str:
    text = re.sub(r"[\x00-\x1f\x7f]", " ", text).translate(_ESCAPES)
    return re.sub("-(?=-)", "-{}", text)  # two hyphens would be set as a dash
