"""Deterministic mode's timetable: which weights act in each rollout, whatever the timing.

Rollouts come in generations, each at least a round of training. Once generation g has been trained on, the weights of
that moment go to generation g + 2. So one generation is collected while the one before it is trained on.
"""

import math
from dataclasses import dataclass

LIVE_GENERATIONS = 2


@dataclass(frozen=True)
class Timetable:
    """The timetable of one role on one rank."""

    agents: range  # global numbers
    sequences: int  # per round
    block: int  # agents per forward pass; a batch's shape changes the last bits of its results
    shortest_generation: int = 1  # in rollouts; all roles share that of the one whose round takes the most

    @property
    def rollouts_per_generation(self) -> int:
        return max(self.shortest_generation, math.ceil(self.sequences / len(self.agents)))

    def generation_of(self, rollout: int) -> int:
        return rollout // self.rollouts_per_generation

    def position(self, rounds: int) -> tuple[int, int]:
        """Return the first rollout that is not wholly trained on after so many rounds, and how many agents are."""
        return divmod(rounds * self.sequences, len(self.agents))

    def frontier(self, rounds: int) -> int:
        """Return the first rollout that has no weights yet. Every actor comes to rest there."""
        rollout, _ = self.position(rounds)
        return (self.generation_of(rollout) + LIVE_GENERATIONS) * self.rollouts_per_generation
