"""Splitting the logs of a run with several roles, so that each role can be read like a run of one policy."""

import re
from collections.abc import Collection

from pipeline.report.logs import Table

_RETURN_OF_A_ROLE = re.compile("roles/(.+)/mean_return")


def role_names(metrics: Table, episodes: Table) -> list[str]:
    """Return the names of the run's roles. A run of one policy has none."""
    logged = {match[1] for match in map(_RETURN_OF_A_ROLE.fullmatch, metrics.columns) if match}
    return sorted(logged.union(episodes.columns.get("role", [])))


def episodes_of(role: str, episodes: Table) -> Table:
    rows = episodes["role"] == role
    return Table({name: column[rows] for name, column in episodes.columns.items()})


def metrics_of(role: str, metrics: Table, shared: Collection[str]) -> Table:
    """Return the role's metrics without their prefix, and the `shared` ones. The others belong to another role."""
    columns = {name: metrics[name] for name in ("steps", "seconds", "Eval/steps", *shared)}
    for name, column in metrics.columns.items():
        for section in ("", "Eval/"):
            prefix = f"{section}roles/{role}/"
            if name.startswith(prefix):
                columns[section + name.removeprefix(prefix)] = column
    return Table(columns)
