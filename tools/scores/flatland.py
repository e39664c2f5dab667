"""The share of trains that arrive under a run's policy, and under fixed ones, on seeds that training never draws.

python -m tools.scores.flatland RUN [--episodes N] [--kwargs JSON]
"""

import argparse
import json
import math
import pickle
import statistics
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

import pipeline
from pipeline.envs.flatland import make_flatland

FIRST_SEED = 2**30  # training's are all below this
_LEFT, _FORWARD, _RIGHT, _STOP = range(1, 5)

# From a train's observation and its memory, which is None at first, to its action and its next memory.
Driver = Callable[[dict[str, np.ndarray], Any], tuple[int, Any]]


def baselines() -> dict[str, Driver]:
    """They get the agent's help: they are asked only where there is a choice, and take only allowed actions."""
    from pipeline.envs.flatland.tree import OWN_FEATURES, SHORTEST

    rng = np.random.default_rng(0)

    def ways(observation: dict[str, np.ndarray]) -> list[int]:
        return [action for action in (_FORWARD, _LEFT, _RIGHT) if observation["action_mask"][action]]

    def shortest(observation: dict[str, np.ndarray]) -> int:
        branches = observation["observation"][OWN_FEATURES:].reshape(3, -1)
        return max(ways(observation), key=lambda action: branches[action - _LEFT, SHORTEST])

    return {
        "random": lambda seen, _: (rng.choice([*ways(seen), _STOP]), None),
        "random, never stopping": lambda seen, _: (rng.choice(ways(seen)), None),
        "always forward": lambda seen, _: (ways(seen)[0], None),
        "shortest path": lambda seen, _: (shortest(seen), None),
    }


def greedy(policy: Any) -> Driver:
    def drive(observation: dict[str, np.ndarray], state: Any) -> tuple[int, Any]:
        decision = policy.act(observation, state)
        return decision.action, decision.state

    return drive


def play(game: Any, driver: Driver) -> dict[str, float]:
    """One episode from just after its reset. Each figure is the mean over its trains."""
    totals: dict[str, float] = defaultdict(float)
    observations: dict[str, Any] = {}
    memories: dict[str, Any] = {}
    while game.agents:
        actions = {}
        for name, observation in observations.items():
            actions[name], memories[name] = driver(observation, memories.get(name))
        observations, rewards, _, _, infos = game.step(actions)
        totals["return"] += sum(rewards.values())
        for key in ("arrived", "deadlocked"):
            totals[key] += sum(info.get(key, 0) for info in infos.values())
    return {key: total / len(game.possible_agents) for key, total in totals.items()}


def judge(game: Any, drivers: dict[str, Driver], episodes: int) -> dict[str, dict[str, float]]:
    """Every driver gets the same episodes. `error` is the standard error of `arrived`."""
    played = defaultdict(list)
    for seed in range(FIRST_SEED, FIRST_SEED + episodes):
        game.reset(seed=seed)
        start = pickle.dumps(game.snapshot_state())  # quicker to load than the map is to make again
        for name, driver in drivers.items():
            game.restore_snapshot_state(pickle.loads(start))
            played[name].append(play(game, driver))
    return {
        name: {key: statistics.fmean(result[key] for result in results) for key in results[0]}
        | {"error": statistics.pstdev(result["arrived"] for result in results) / math.sqrt(episodes)}
        for name, results in played.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", nargs="+", metavar="RUN", help="run folders of env=flatland, with the same env.kwargs")
    parser.add_argument("--episodes", type=int, default=500)
    parser.add_argument("--kwargs", type=json.loads, default={}, help="over the run's env.kwargs: '{\"trains\": 5}'")
    arguments = parser.parse_args()
    if arguments.episodes < 1:
        parser.error("--episodes must be 1 or more")
    policies = {run: pipeline.load_policy(run) for run in arguments.runs}
    game = make_flatland(**policies[arguments.runs[0]].config.env.kwargs | arguments.kwargs)
    drivers = {run: greedy(policy) for run, policy in policies.items()} | baselines()
    print("| Policy | Arrived | Deadlocked | Return |\n|---|---|---|---|")
    for name, score in judge(game, drivers, arguments.episodes).items():
        arrived = f"{score['arrived']:.1%} ± {100 * score['error']:.1f}"
        print(f"| {name} | {arrived} | {score['deadlocked']:.1%} | {score['return']:.1f} |")


if __name__ == "__main__":
    main()
