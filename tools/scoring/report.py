"""The Markdown table of scores."""

import statistics
from collections.abc import Sequence
from itertools import groupby

from pipeline.runs.summary import Result
from scoring.run import Run
from scoring.table import Published, Row

_COLUMNS = ["Row", "Mean ± SD", "Each seed", "Published", "Steps", "Minutes"]
_SECOND_HAND = "†"


def markdown(runs: Sequence[Run]) -> str:
    lines = [_line(_COLUMNS), "|---" * len(_COLUMNS) + "|"]
    for row, its_runs in groupby(runs, key=lambda run: run.row):
        lines.append(_line(_cells(row, {run.seed: run.result() for run in its_runs})))
    lines.append("\nA score is the mean return of the last 100 training episodes. Steps and minutes are means too.")
    if any(run.row.evaluate for run in runs):
        lines.append("Where a row says so, it is the mean return of that many greedy episodes after training.")
    if any(figure.second_hand for run in runs for figure in run.row.published):
        lines.append(f"{_SECOND_HAND} marks a figure that is second-hand.")
    for run in runs:
        if figures := run.figures():
            lines.append(f"\n{run} is scored by the first of these:\n")
            lines += [f"- {name}: {value:.{_decimals(value)}f}" for name, value in figures.items()]
    return "\n".join(lines)


def _line(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _cells(row: Row, by_seed: dict[int, Result | None]) -> list[str]:
    results = [result for result in by_seed.values() if result]
    return [
        f"{row.label} (eval of {row.evaluate})" if row.evaluate else row.label,
        _mean_and_spread([result.mean_return for result in results if result.mean_return is not None]),
        ", ".join(f"{seed}: {_outcome(result)}" for seed, result in by_seed.items()),
        "; ".join(map(_citation, row.published)),
        f"{statistics.fmean(result.steps for result in results):,.0f}" if results else "",
        f"{statistics.fmean(result.seconds for result in results) / 60:.1f}" if results else "",
    ]


def _mean_and_spread(scores: Sequence[float]) -> str:
    if not scores:
        return ""
    mean = statistics.fmean(scores)
    spread = f" ± {statistics.stdev(scores):.{_decimals(mean)}f}" if len(scores) > 1 else ""
    return f"{mean:.{_decimals(mean)}f}{spread}"


def _outcome(result: Result | None) -> str:
    if result is None:
        return "unfinished"
    if result.mean_return is None:
        return "no episode ended"
    return f"{result.mean_return:.{_decimals(result.mean_return)}f}"


def _decimals(score: float) -> int:
    return 3 if abs(score) < 10 else 1


def _citation(figure: Published) -> str:
    mark = _SECOND_HAND if figure.second_hand else ""
    return f"{figure.score:g}{mark} ({figure.source})"
