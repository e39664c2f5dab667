"""Drawing the first values of the tuned settings, and changing those that a member inherits."""

from collections.abc import Mapping
from random import Random

from pipeline.config.ranges import Range

_SHORTEST_STEP = 0.05  # as a share of the range, so that a wide range is crossed as quickly as a narrow one
_LONGEST_STEP = 0.15


def first_draws(ranges: Mapping[str, Range], size: int, random: Random) -> list[dict[str, str]]:
    """Return the members' first values. Each range is cut into `size` equal parts, and each member gets one of them."""
    members: list[dict[str, str]] = [{} for _ in range(size)]
    for key, each in ranges.items():
        for values, part in zip(members, random.sample(range(size), size), strict=True):
            values[key] = each.at((part + random.random()) / size)
    return members


def mutated(
    values: Mapping[str, str], ranges: Mapping[str, Range], redraw_probability: float, random: Random
) -> dict[str, str]:
    """Return the values with at least one of them changed. Each of the others changes with a chance of a half."""
    certain = random.choice(list(ranges))
    changed = dict(values)
    for key, each in ranges.items():
        if key == certain or random.random() < 0.5:
            drawn = each.at(random.random()) if random.random() < redraw_probability else values[key]
            changed[key] = _stepped(values[key], each, random) if drawn == values[key] else drawn
    return changed


def _stepped(value: str, within: Range, random: Random) -> str:
    """Return a nearby value. A step grows until it reaches another one, and at an end of the range it turns back."""
    position = within.position_of(value)
    step = random.uniform(_SHORTEST_STEP, _LONGEST_STEP)
    for direction in random.sample((-1, 1), 2):
        for count in range(1, int(1 / step) + 1):
            nearby = within.at(position + direction * count * step)
            if nearby != value:
                return nearby
    return value
