"""Reading the user's table of reference scores, by which returns of different tasks get a common scale."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipeline.errors import ConfigError, did_you_mean

# A heading is recognised by its first word, so `Random score` and `env.id` will do.
_HEADINGS = {
    "task": ("task", "env", "environment", "game"),
    "low": ("low", "random", "min"),
    "high": ("high", "human", "expert", "max"),
}
# A number as it is written with each decimal mark, with or without separators of thousands.
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:[{other}' ]\d{{3}})+|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_PLAIN_SIGNS = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{RIGHT SINGLE QUOTATION MARK}", "--'")


class Scale(NamedTuple):
    """The returns that count as 0 and as 1 in one task."""

    low: float
    high: float

    def normalized(self, returns: np.ndarray) -> np.ndarray:
        return (returns - self.low) / (self.high - self.low)


class _Row(NamedTuple):
    line: int
    task: str
    numbers: list[str]  # low and high


def read_scales(path: Path, tasks: Mapping[str, Sequence[str]]) -> dict[str, Scale]:
    """Return the scale of each task, given the names under which the table may list it."""
    try:
        text = path.expanduser().read_text("utf-8-sig", "replace")
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Give --normalize a CSV file.") from None
    rows, delimiter = _rows(text, path)
    # Numbers such as 1.234 can be read in two ways. The rest of the table decides, or else a comma between cells.
    cells = [cell for row in rows for cell in row.numbers]
    fits = {mark: sum(_number(cell, mark) is not None for cell in cells) for mark in _NUMBERS}
    marks = [mark for mark in _NUMBERS if fits[mark] == max(fits.values())]
    if delimiter == "," and not any("," in cell for cell in cells):
        marks = ["."]
    return {task: _scale(_rows_of(names, rows, path), marks, path) for task, names in tasks.items()}


def _rows(text: str, path: Path) -> tuple[list[_Row], str]:
    """Return the rows under the header, and the delimiter. A title or notes may stand above the header."""
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            records = [(reader.line_num, [" ".join(cell.split()) for cell in cells]) for cells in reader]
        except csv.Error:  # this delimiter does not fit, or the file is not text
            continue
        for number, (_, header) in enumerate(records):
            if columns := _columns(header, path):
                return [_row(*record, header, columns, path) for record in records[number + 1 :]], delimiter
    raise ConfigError(
        f"{path} has no header with the columns task, low and high. Save it as CSV in UTF-8, "
        "with a line `task,low,high` and then one such as `CartPole-v1,20,500` for each task."
    )


def _columns(header: list[str], path: Path) -> list[int] | None:
    """Return where the task, the low score and the high score are, or None if this row is not the header."""
    words = [re.split("[^a-z]", heading.lower())[0] for heading in header]
    found = {}
    for name, choices in _HEADINGS.items():
        exact = [number for number, heading in enumerate(header) if heading.lower() == name]
        found[name] = exact or [number for number, word in enumerate(words) if word in choices]
    if not all(found.values()):
        return None
    for name, numbers in found.items():
        if len(numbers) > 1:
            headings = " and ".join(repr(header[number]) for number in numbers)
            raise ConfigError(f"{path} has the columns {headings}. Name only the one that you mean `{name}`.")
    return [numbers[0] for numbers in found.values()]


def _row(line: int, cells: list[str], header: list[str], columns: list[int], path: Path) -> _Row:
    width = max(number for number, heading in enumerate(header) if heading) + 1
    # A comma in a number without quotes moves the rest of the row to the right.
    if any(cells[width:]) and any(_number(cell, ".") is not None for cell in cells[max(columns) + 1 :]):
        raise ConfigError(f"{path}, line {line}, has more cells than headings. Write numbers without commas.")
    task, *numbers = (cells[column] if column < len(cells) else "" for column in columns)
    return _Row(line, task, numbers)


def _rows_of(names: Sequence[str], rows: list[_Row], path: Path) -> list[_Row]:
    """Return the rows that have the first of a task's names that is in the table."""
    for name in names:
        if found := [row for row in rows if _spelling(row.task) == _spelling(name)]:
            return found
    hint = did_you_mean(names[0], (row.task for row in rows))
    raise ConfigError(f"{path} has no row for {names[0]}.{hint} Add one with that name, or leave those runs out.")


def _spelling(name: str) -> str:
    """Return a task's name in a form in which `Space Invaders`, `space_invaders` and `SpaceInvaders` are equal."""
    return re.sub("[ _]", "", name.casefold())


def _scale(rows: list[_Row], marks: list[str], path: Path) -> Scale:
    scales = [Scale(*(_only_reading(cell, marks, row, path) for cell in row.numbers)) for row in rows]
    if len(set(scales)) > 1:
        lines = " and ".join(str(row.line) for row in rows)
        raise ConfigError(f"{path} gives {rows[0].task} different scores in lines {lines}. Keep one of them.")
    if not scales[0].low < scales[0].high < np.inf:
        raise ConfigError(f"{path}, line {rows[0].line}: give {rows[0].task} a high score that is above its low one.")
    return scales[0]


def _only_reading(cell: str, marks: list[str], row: _Row, path: Path) -> float:
    readings = {_number(cell, mark) for mark in marks}
    number = readings.pop()
    if readings or number is None:
        raise ConfigError(
            f"{path}, line {row.line}: {cell!r} cannot be read as one number for {row.task}. "
            "Write all numbers like 1234.5, with a decimal point and no separator of thousands."
        )
    return number


def _number(cell: str, mark: str) -> float | None:
    """Return the number in a cell if `mark` is the decimal mark, or None if it then holds none."""
    cell = cell.translate(_PLAIN_SIGNS).lower()
    if not _NUMBERS[mark].fullmatch(cell):
        return None
    return float(re.sub(rf"[^-+\de{mark}]", "", cell).replace(mark, "."))
