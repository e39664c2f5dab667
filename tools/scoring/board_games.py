"""Playing a PettingZoo board game of two players between a policy and a fixed rival."""

from collections.abc import Callable, Sequence
from random import Random
from typing import Any

Rival = Callable[[Any], Sequence[int]]  # given an observation, returns the moves that the rival draws from


def play(game: Any, policy: Any, seat: int, rival: Rival, random: Random) -> int:
    """Play one game in which the policy acts greedily, and return its outcome for the policy."""
    game.reset()
    ours = game.possible_agents[seat]
    state = None
    outcome = 0
    for player in game.agent_iter():
        observation, reward, terminated, truncated, _ = game.last()
        if terminated or truncated:
            if player == ours:
                outcome = reward
            game.step(None)
        elif player == ours:
            action, _, state = policy.act(observation, state)
            game.step(action)
        else:
            game.step(random.choice(rival(observation)))
    return int(outcome)
