"""Which members are the best, and whose run each goes on from."""

import math
from collections.abc import Sequence
from random import Random

from pipeline.population.record import Outcome


def ranking(outcomes: Sequence[Outcome]) -> list[int]:
    """Return the members that have a score, the best first."""
    scores = {number: outcome.score for number, outcome in enumerate(outcomes) if outcome.score is not None}
    return sorted(scores, key=lambda number: -scores[number])


def is_over(outcomes: Sequence[Outcome], total_steps: int) -> bool:
    """Return whether the best member's run has ended early, or no member has anything left to train."""
    return any(outcomes[best].has_ended for best in ranking(outcomes)[:1]) or not _going_on(outcomes, total_steps)


def choose_parents(outcomes: Sequence[Outcome], total_steps: int, replace_fraction: float, random: Random) -> list[int]:
    """Return for each member the one whose run it goes on from. No member is both replaced and another's parent.

    A member that has failed or has ended early is always replaced. One without a score goes on, since its episodes
    may only be long.
    """
    going_on = _going_on(outcomes, total_steps)
    ranked = [number for number in ranking(outcomes) if number in going_on]
    count = min(math.ceil(replace_fraction * len(outcomes) - 1e-9), len(outcomes) // 2)
    best = ranked[: max(count, 1)] or going_on
    lost = [number for number, outcome in enumerate(outcomes) if outcome.has_failed or outcome.has_ended]
    worst = [number for number in reversed(ranked) if number not in best][: max(count - len(lost), 0)]
    parents = list(range(len(outcomes)))
    for number in (*lost, *worst):
        parents[number] = random.choice(best)
    return parents


def _going_on(outcomes: Sequence[Outcome], total_steps: int) -> list[int]:
    return [
        number
        for number, outcome in enumerate(outcomes)
        if not outcome.has_failed and not outcome.has_ended and outcome.steps < total_steps
    ]
