"""Reading a table of tasks from its YAML file, and choosing among its rows."""

import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import cast

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pipeline.errors import ConfigError, did_you_mean

TABLES = Path(__file__).with_name("tables")
_SET_ELSEWHERE = {
    "seed": "the row's `seeds`",
    "max_seconds": "the row's `minutes`",
    "target_return": "the row's `target`",
    "hydra.run.dir": "--output",
}


@dataclass
class Published:
    score: float
    source: str  # the model, the work and its steps
    second_hand: bool  # the figure was not read in that work itself


@dataclass
class Row:
    label: str
    overrides: str  # as on the command line of `pipeline train`
    seeds: list[int]
    minutes: float  # the limit for each seed, without start-up
    target: float | None = None  # a mean return at which to stop early
    evaluate: int | None = None  # score by this many greedy episodes, in place of the last ones of training
    judge: str | None = None  # module:function, from a run folder to figures by name, of which the first is the score
    trainer: str = "pipeline"
    published: list[Published] = field(default_factory=list)

    @property
    def arguments(self) -> list[str]:
        return shlex.split(self.overrides)

    @property
    def folder_name(self) -> str:
        return re.sub(r"[^\w-]+", "_", self.label)


@dataclass
class _TableFile:
    rows: list[Row]


def table_names() -> list[str]:
    return sorted(path.stem for path in TABLES.glob("*.yaml"))


def find_table(name: str) -> Path:
    """Return the file of a shipped table, or `name` itself if that is a file's path."""
    names = table_names()
    if name in names:
        return TABLES / f"{name}.yaml"
    if Path(name).is_file():
        return Path(name)
    raise ConfigError(
        f"There is no table {name!r}.{did_you_mean(name, names)} Choose from {', '.join(names)}, or name a YAML file."
    )


def read_rows(path: Path, trainers: Collection[str]) -> list[Row]:
    try:
        merged = OmegaConf.merge(OmegaConf.structured(_TableFile), OmegaConf.load(path))
        rows = cast(_TableFile, OmegaConf.to_object(merged)).rows
    except (OSError, TypeError, ValueError, yaml.YAMLError, OmegaConfBaseException) as error:
        raise ConfigError(f"{path} is not a table: {error}\nLay it out like {TABLES / 'popgym.yaml'}.") from None
    if not rows:
        raise ConfigError(f"{path} has no rows. Add one under `rows`.")
    mistakes = [f"\n  {row.label}: {mistake}" for row in rows for mistake in _mistakes_in(row, rows, trainers)]
    if mistakes:
        raise ConfigError(f"{path} has rows that cannot be trained:{''.join(mistakes)}")
    return rows


def _mistakes_in(row: Row, rows: Sequence[Row], trainers: Collection[str]) -> Iterator[str]:
    if any(other is not row and other.folder_name == row.folder_name for other in rows):
        yield f"another row would use the folder {row.folder_name} too. Change one of the labels."
    if not are_valid_seeds(row.seeds):
        yield f"seeds is {row.seeds}. Give one or more, each once and none below 0."
    if not row.minutes > 0:
        yield f"minutes is {row.minutes:g}. Give a number above 0."
    if row.evaluate is not None and (row.evaluate < 1 or row.trainer != "pipeline"):
        yield f"evaluate is {row.evaluate}. Give 1 or more, and only for the trainer pipeline."
    if row.judge and (row.evaluate or row.trainer != "pipeline"):
        yield "judge cannot go with evaluate, or with another trainer than pipeline. Take one out."
    if row.trainer not in trainers:
        yield f"there is no trainer {row.trainer!r}. Choose from {', '.join(trainers)}."
    try:
        keys = [argument.partition("=")[0].lstrip("+") for argument in row.arguments]
    except ValueError:
        yield "its overrides have a quote that is not closed. Write them as you would in a shell."
        return
    for key in keys:
        if key in _SET_ELSEWHERE:
            yield f"{key} cannot be among its overrides. Use {_SET_ELSEWHERE[key]}."


def are_valid_seeds(seeds: Sequence[int]) -> bool:
    return bool(seeds) and min(seeds) >= 0 and len(set(seeds)) == len(seeds)


def choose_rows(rows: Sequence[Row], patterns: Sequence[str]) -> list[Row]:
    """Return the rows whose label matches one of the shell patterns, in the table's order."""

    def matches(row: Row, pattern: str) -> bool:
        return row.label == pattern or fnmatchcase(row.label, pattern)

    for pattern in patterns:
        if not any(matches(row, pattern) for row in rows):
            labels = "".join(f"\n  {row.label}" for row in rows)
            raise ConfigError(f"--rows {pattern!r} matches no label. Give a whole one, or use * for a part:{labels}")
    return [row for row in rows if any(matches(row, pattern) for pattern in patterns)]
