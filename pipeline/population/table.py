"""pbt.csv, which has one row for each member in each generation that has ended."""

import csv
import io
from pathlib import Path

from pipeline.files import read_if_present, write_atomically
from pipeline.population.record import Record
from pipeline.runs.episodes import without_formula

TABLE = "pbt.csv"
_COLUMNS = ("generation", "member", "parent", "steps", "score")


def write_table(record: Record, folder: Path) -> None:
    rows = [[*_COLUMNS, *record.ranges]]
    for index, generation in enumerate(record.generations):
        for number, member in enumerate(generation.members):
            if member.outcome:
                numbers = index, number, member.parent, member.outcome.steps, member.outcome.score
                values = [_without_quotes(member.values[key]) for key in record.ranges]
                rows.append([*("" if each is None else str(each) for each in numbers), *values])
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(without_formula, row) for row in rows)
    content = text.getvalue().encode(errors="backslashreplace")
    if content != read_if_present(folder / TABLE):
        write_atomically(folder / TABLE, content)


def _without_quotes(value: str) -> str:
    """Return a value without the quotes that an override needs around text."""
    quote = value[:1]
    return value[1:-1].replace(f"\\{quote}", quote) if quote in ("'", '"') else value
