"""Results as Markdown and as JSON."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, TypeVar

from benchmark.arithmetic import UNSOLVED, paired_ratios, spread
from benchmark.measure import Bound, Solve, Speed
from benchmark.ours import Pipeline
from benchmark.rounds import BOUND, Results

Kind = TypeVar("Kind", Speed, Solve, Bound)


def markdown(results: Results, cap_s: float) -> str:
    workload = results.workload
    blocks = [f"### {workload.name}: {workload.title}"]
    if workload.solves:
        blocks.append(_solve_table(results, cap_s))
    else:
        blocks.append(_speed_table(results))
        if BOUND in results.runs:
            blocks.append(_bound_table(results))
    blocks += [f"Failed: {name}." for name in results.failures]
    blocks += [f"Warning: {warning}." for warning in results.warnings]
    return "\n\n".join(block for block in blocks if block)


def metric_markdown(title: str, label: str, values: Sequence[float], template: str) -> str:
    return f"### {title}\n\n{label}: {_cell(values, template)}"


def plain_data(results: Results) -> dict[str, Any]:
    """Return every round's measurements for JSON. JSON has no infinity, so an unsolved run's time is null."""
    runs = {
        name: [{key: None if value == UNSOLVED else value for key, value in asdict(run).items()} for run in series]
        for name, series in results.runs.items()
    }
    return {"runs": runs, "failures": results.failures, "warnings": results.warnings}


def _speed_table(results: Results) -> str:
    speeds = _of_kind(results, Speed)
    rates = {name: [run.steps_per_second for run in runs] for name, runs in speeds.items()}
    peers = [series for name, series in rates.items() if name != Pipeline.name]
    best_peer = max(peers, key=lambda series: spread(series).median, default=None)
    bounds = [run.steps_per_second for run in _of_kind(results, Bound).get(BOUND, [])]
    rows = []
    for name, runs in speeds.items():
        # The bound is that of our own stages, so it says nothing about a peer.
        shares = paired_ratios(rates[name], bounds) if bounds and name == Pipeline.name else []
        rows.append(
            [
                name,
                _cell(rates[name], "{:,.0f}"),
                _cell(paired_ratios(rates[name], best_peer) if best_peer else [], "{:.2f}x"),
                _cell(shares, "{:.0%}"),
                _cell([run.pss_mib for run in runs], "{:,.0f}"),
                _cell([run.first_step_seconds for run in runs if run.first_step_seconds], "{:.1f}"),
            ]
        )
    return _table(["Trainer", "Steps/s", "To the faster peer", "Of the bound", "PSS, MiB", "First step, s"], rows)


def _bound_table(results: Results) -> str:
    runs = _of_kind(results, Bound)[BOUND]
    stages = zip(*((run.environment, run.prediction, run.learning) for run in runs), strict=True)
    row = [
        _cell([run.steps_per_second for run in runs], "{:,.0f}"),
        str(runs[0].cores),
        *(_cell([seconds * 1e6 for seconds in stage], "{:,.1f}") for stage in stages),
    ]
    return _table(["Bound, steps/s", "Cores", "Environment, µs", "Prediction, µs", "Learning, µs"], [row])


def _solve_table(results: Results, cap_s: float) -> str:
    times = {name: [run.seconds for run in runs] for name, runs in _of_kind(results, Solve).items()}
    peers = [series for name, series in times.items() if name != Pipeline.name]
    best_peer = min(peers, key=lambda series: spread(series).median, default=None)
    rows = [
        [
            name,
            _cell(series, "{:.1f}"),
            speed_up(series, best_peer, cap_s) if best_peer else "",
            f"{len(series) - series.count(UNSOLVED)} of {len(series)}",
        ]
        for name, series in times.items()
    ]
    return _table(["Trainer", "Seconds", "Speed to the faster peer", f"Solved in {cap_s:g} s"], rows)


def speed_up(times: Sequence[float], peer_times: Sequence[float], cap_s: float) -> str:
    """Return the ratio of two median solve times. If one is unsolved, the cap still gives a limit on the ratio."""
    solved = spread(times).median != UNSOLVED
    peer_solved = spread(peer_times).median != UNSOLVED
    if not solved and not peer_solved:
        return ""
    ratio = _capped_median(peer_times, cap_s) / _capped_median(times, cap_s)
    if not solved:
        return f"under {ratio:.2f}x"
    if not peer_solved:
        return f"over {ratio:.2f}x"
    return f"{ratio:.2f}x"


def _capped_median(times: Sequence[float], cap_s: float) -> float:
    return spread([min(seconds, cap_s) for seconds in times]).median


def _of_kind(results: Results, kind: type[Kind]) -> dict[str, list[Kind]]:
    found = {name: [run for run in runs if isinstance(run, kind)] for name, runs in results.runs.items()}
    return {name: runs for name, runs in found.items() if runs}


def _cell(values: Sequence[float], template: str) -> str:
    """Format the median of `values`, followed by their range if they differ."""
    if not values:
        return ""
    median, low, high = [_number(value, template) for value in spread(values)]
    return median if low == high else f"{median} ({low} to {high})"


def _number(value: float, template: str) -> str:
    return "unsolved" if value == UNSOLVED else template.format(value)


def _table(header: list[str], rows: list[list[str]]) -> str:
    """Format a Markdown table, without its empty columns."""
    if not rows:
        return ""
    columns = [column for column in zip(header, *rows, strict=True) if any(column[1:])]
    padded = []
    for title, *cells in columns:
        width = max(map(len, [title, *cells]))
        padded.append([cell.ljust(width) for cell in (title, "-" * width, *cells)])
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*padded, strict=True))
