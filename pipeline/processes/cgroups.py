"""The control groups that this process belongs to."""

from collections.abc import Iterator
from pathlib import Path


def own_groups(membership: Path) -> Iterator[tuple[str, Path]]:
    """Yield the controllers and the path of each group and of its parents, since a limit may be set at any level.

    Version 2 has one hierarchy, with no controllers named.
    """
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, name = line.split(":", 2)
        own = Path(name.lstrip("/"))
        for group in (own, *own.parents):
            yield controllers, group
