"""The record of a sweep's earlier budgets, with which its jobs find their folders after the budget has changed."""

import json
from collections.abc import Iterable
from pathlib import Path

import yaml

from pipeline.config.hydra.grammar import key_of, parse_overrides
from pipeline.files import write_atomically

BUDGET_KEYS = ("total_steps", "max_seconds", "target_return")
_RECORD = ".budgets.json"


def budgets_in(overrides: Iterable[str]) -> list[str]:
    """Return the overrides that set a budget, sorted."""
    return sorted(override for override in overrides if key_of(override) in BUDGET_KEYS)


def record_budgets(overrides: list[str]) -> None:
    """Add the budgets of the previous command to the record in the sweep folder that the overrides name.

    Call this before Hydra starts, because Hydra overwrites its own record of the previous command.
    """
    named = [override for override in overrides if override.startswith("hydra.sweep.dir=")]
    if not named:
        return
    sweep_dir = Path(str(parse_overrides(named[-1:])[0].value()))
    earlier = _read_record(sweep_dir)["earlier"]
    now = _budgets_as_jobs_get_them(overrides)
    previous = _previous_budgets(sweep_dir)
    if previous is not None and previous not in earlier:
        earlier.insert(0, previous)
    if earlier:
        write_atomically(sweep_dir / _RECORD, json.dumps({"now": now, "earlier": earlier}).encode())


def earlier_budgets(sweep_dir: Path, budgets: list[str]) -> list[list[str]]:
    """Return the sweep's earlier budgets, the newest first. A sweep over budgets has none: its jobs are other runs."""
    record = _read_record(sweep_dir)
    return record["earlier"] if record["now"] == budgets else []


def _previous_budgets(sweep_dir: Path) -> list[str] | None:
    try:
        previous_command = yaml.safe_load((sweep_dir / "multirun.yaml").read_bytes())
        return _budgets_as_jobs_get_them(previous_command["hydra"]["overrides"]["task"])
    except (OSError, yaml.YAMLError, KeyError, TypeError):  # a new folder has no previous command
        return None


def _budgets_as_jobs_get_them(overrides: list[str]) -> list[str] | None:
    """Return the budgets as the sweeper spells them (1e5 as 100000.0), or None if it sweeps over one."""
    parsed = parse_overrides(budgets_in(overrides))
    if any(entry.is_sweep_override() for entry in parsed):
        return None
    values = {entry.get_key_element(): entry.get_value_element_as_str() for entry in parsed}
    return sorted(f"{key}={value}" for key, value in values.items())


def _read_record(sweep_dir: Path) -> dict:
    try:
        return json.loads((sweep_dir / _RECORD).read_bytes())
    except (OSError, ValueError):
        return {"now": None, "earlier": []}
