"""Keeping the tensors of several roles in one mapping. The first role's have no prefix, as in a run without roles."""

import re
from collections.abc import Iterable, Mapping
from typing import TypeVar

T = TypeVar("T")

_PREFIX = re.compile(r"role(\d+)/")


def by_place(roles: Iterable[Mapping[str, T]]) -> dict[str, T]:
    return {_prefix(place) + name: each for place, own in enumerate(roles) for name, each in own.items()}


def of_place(joined: Mapping[str, T], place: int) -> dict[str, T]:
    """Return one role's part of what `by_place` has joined."""
    if place == 0:
        return {name: each for name, each in joined.items() if not _PREFIX.match(name)}
    return {name.removeprefix(_prefix(place)): each for name, each in joined.items() if name.startswith(_prefix(place))}


def _prefix(place: int) -> str:
    return f"role{place}/" if place else ""
