"""The scores of a study as CSV, with one estimate in each row."""

import csv
import io
import math
from collections.abc import Iterator, Sequence

import numpy as np

from pipeline.report.estimates import Estimate, mean_score
from pipeline.report.formats import CSV_COLUMNS
from pipeline.report.groups import RunGroup
from pipeline.report.settings import as_text
from pipeline.report.study import Study
from pipeline.runs.episodes import without_formula


def render_csv(study: Study) -> str:
    keys = list(dict.fromkeys(key for comparison in study.comparisons for key in comparison.keys))
    text = io.StringIO()
    rows = [[*CSV_COLUMNS, *keys], *_task_rows(study, keys), *_aggregate_rows(study, keys)]
    csv.writer(text).writerows(map(without_formula, row) for row in rows)
    return text.getvalue()


def _task_rows(study: Study, keys: Sequence[str]) -> Iterator[list[str]]:
    for comparison in study.comparisons:
        for group in sorted(comparison.groups, key=lambda group: group.method):
            scores = {"mean_return": np.array(group.scores)}
            if study.scales:
                scores["mean_normalized"] = study.scales[comparison.task].normalized(scores["mean_return"])
            for statistic, values in scores.items():
                numbers = _numbers(mean_score(values)) if group.scores else [""] * 3
                names = [group.method.name, comparison.title, comparison.role, statistic]
                yield [*names, str(len(values)), *numbers, *_common_settings([group], keys)]


def _aggregate_rows(study: Study, keys: Sequence[str]) -> Iterator[list[str]]:
    for aggregate in study.aggregates:
        statistic = "iqm_normalized" if aggregate.is_normalized else "iqm_return"
        for method, estimate in aggregate.interquartile_means.items():
            groups = [group for task in aggregate.tasks for group in task.groups if group.method == method]
            names = [method.name, "", aggregate.role, statistic]
            yield [*names, str(aggregate.runs(method)), *_numbers(estimate), *_common_settings(groups, keys)]


def _common_settings(groups: Sequence[RunGroup], keys: Sequence[str]) -> Iterator[str]:
    """Yield the groups' value of each key, or an empty cell where they lack it or differ in it."""
    for key in keys:
        first, *others = {run.settings.get(key) for group in groups for run in group.runs}
        yield "" if first is None or others else as_text(first)


def _numbers(estimate: Estimate) -> list[str]:
    return [f"{number:.10g}" if math.isfinite(number) else "" for number in estimate]
