"""Playing an episode at random, to try an environment out."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from pipeline.envs.acting import random_players
from pipeline.envs.faults import refuse_old_step, require_new_api
from pipeline.envs.game import Turn
from pipeline.envs.masks import mask_fetcher
from pipeline.envs.observations import ObservationReader
from pipeline.envs.probe import EnvFacts


def play_at_random(env: gym.Env, facts: EnvFacts, seed: int) -> Iterator[dict[str, Any]]:
    """Play one episode of random legal actions, and yield what the environment returns at each step."""
    by_agent = {name: role for role in facts.by_role for name in role.names or (None,)}
    readers = {name: ObservationReader(role.observation_space) for name, role in by_agent.items()}
    players = random_players({name: role.action_space for name, role in by_agent.items()}, seed)
    fetch_mask = mask_fetcher(facts.mask_source, env)

    def leaves(observation: Any, agent: Any = None, terminated: Any = False) -> dict[str, Any]:
        arrays = readers[agent].stack_final([observation], np.array([terminated], bool).ravel())
        owner = "" if agent is None else f" of {agent}"
        return {leaf.name + owner: values for leaf, values in zip(readers[agent].leaves, arrays, strict=True)}

    def turn_fields(turn: Turn) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for name, observation in turn["acting"].items():
            fields |= leaves(observation, name)
        return fields | {f"the reward of {name}": paid for name, paid in turn["rewards"].items()}

    observation, info = env.reset(seed=seed)
    reward = 0.0
    terminated = False
    truncated = False
    while True:
        row = turn_fields(observation) if facts.names else leaves(observation, terminated=terminated)
        yield row | {"reward": np.array(reward), "terminated": terminated, "truncated": truncated}
        if terminated or truncated:
            return
        if facts.names:
            action = {name: players[name].choose(mask) for name, mask in observation["masks"].items()}
        else:
            action = players[None].choose(fetch_mask(observation, info))
        try:
            result: Any = env.step(action)
        except ValueError as error:
            refuse_old_step(error)
            raise
        require_new_api(result, "step")
        observation, reward, terminated, truncated, info = result


def first_difference(was: dict[str, Any], now: dict[str, Any]) -> str | None:
    """Return the name of the first field in which two steps of `play_at_random` differ, or None."""
    return next((name for name in was | now if not np.array_equal(was.get(name, ()), now.get(name, ()))), None)
