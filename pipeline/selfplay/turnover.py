"""Who leaves a pool that is over its size, and whose weights must stay on disk after that."""

from collections.abc import Iterable, Sequence

from pipeline.selfplay.players import Opponent


def next_to_leave(opponents: Sequence[Opponent], size: int) -> Opponent:
    """Return the opponent that leaves a pool that is over `size`.

    Guests may fill half of the pool. The run's own are thinned where they are densest, so they span its history.
    """
    guests = [each for each in opponents if each.is_guest]
    own = [each for each in opponents if not each.is_guest]
    if len(guests) > size // 2:
        return guests[0]
    if len(own) < 3:
        return own[0]

    def gap_without(index: int) -> int:
        return own[index + 1].number - own[index - 1].number

    return own[min(range(1, len(own) - 1), key=gap_without)]


def is_in_a_checkpoint(opponent: Opponent, checkpoint_steps: Iterable[int]) -> bool:
    """Return whether the opponent was a member at one of those steps, so that a resume would bring it back."""
    return any(
        opponent.joined <= steps and (opponent.left is None or steps <= opponent.left) for steps in checkpoint_steps
    )
