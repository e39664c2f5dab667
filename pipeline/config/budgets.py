"""The budgets with which a sweep has been given, so that one with a new budget finds the folders named by the old."""

import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import yaml

from pipeline.config.grammar import key_of, parse_overrides
from pipeline.files import write_atomically

_KEYS = ("total_steps", "max_seconds", "target_return")
_FILE = ".budgets.json"


def budgets_in(overrides: Iterable[str]) -> list[str]:
    return sorted(override for override in overrides if key_of(override) in _KEYS)


def note_budgets(sweep_dir: Path, overrides: list[str]) -> None:
    """Before Hydra starts, as that overwrites its own record of the last command, which is then added to ours."""
    earlier, now = _read(sweep_dir)["earlier"], _as_jobs_get_them(overrides)
    with suppress(OSError, yaml.YAMLError, KeyError, TypeError):  # a new folder has no record
        record = yaml.safe_load((sweep_dir / "multirun.yaml").read_bytes())
        last = _as_jobs_get_them(record["hydra"]["overrides"]["task"])
        if last is not None and last not in earlier:
            earlier.insert(0, last)
    if earlier:
        write_atomically(sweep_dir / _FILE, json.dumps({"now": now, "earlier": earlier}).encode())


def earlier_budgets(sweep_dir: Path, budgets: list[str]) -> list[list[str]]:
    """Newest first. Empty for a job of a sweep over budgets, whose jobs are different runs."""
    noted = _read(sweep_dir)
    return noted["earlier"] if noted["now"] == budgets else []


def _as_jobs_get_them(overrides: list[str]) -> list[str] | None:
    """The sweeper spells 1e5 as 100000.0. None if it would sweep over one."""
    parsed = parse_overrides(budgets_in(overrides))
    if any(entry.is_sweep_override() for entry in parsed):
        return None
    values = {entry.get_key_element(): entry.get_value_element_as_str() for entry in parsed}
    return sorted(f"{key}={value}" for key, value in values.items())


def _read(sweep_dir: Path) -> dict:
    try:
        return json.loads((sweep_dir / _FILE).read_bytes())
    except (OSError, ValueError):
        return {"now": None, "earlier": []}
