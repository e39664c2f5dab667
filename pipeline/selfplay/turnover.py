"""Who leaves a pool that is over its size, and whose weights must stay on disk after that."""

from collections.abc import Iterable, Sequence

from pipeline.selfplay.players import Opponent


def next_to_leave(opponents: Sequence[Opponent], size: int) -> Opponent:
    """Guests may fill half of the pool. The run's own are thinned where they are densest, so they span its history."""
    guests, own = ([each for each in opponents if each.is_guest is wanted] for wanted in (True, False))
    if len(guests) > size // 2:
        return guests[0]
    if len(own) < 3:
        return own[0]
    return own[min(range(1, len(own) - 1), key=lambda place: own[place + 1].number - own[place - 1].number)]


def is_in_a_checkpoint(opponent: Opponent, checkpoint_steps: Iterable[int]) -> bool:
    """Whether a resume from one of those would bring it back."""
    return any(
        opponent.joined <= steps and (opponent.left is None or steps <= opponent.left) for steps in checkpoint_steps
    )
