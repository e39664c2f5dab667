"""Print the share of trains that arrive under a run's policy and under baselines, on seeds that training never draws.

python -m tools.scoring.flatland RUN [--episodes N] [--kwargs JSON]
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

FIRST_SEED = 2**30  # training's seeds are all below this
_LEFT = 1
_FORWARD = 2
_RIGHT = 3
_STOP = 4

# A function from a train's observation and its state, which is None at first, to its action and its next state.
Controller = Callable[[dict[str, np.ndarray], Any], tuple[int, Any]]


def baselines() -> dict[str, Controller]:
    """Return the fixed policies. Like the agent, they act only where there is a choice, and take only legal actions."""
    from pipeline.envs.flatland.tree import OWN_FEATURES, SHORTEST

    rng = np.random.default_rng(0)

    def legal_moves(observation: dict[str, np.ndarray]) -> list[int]:
        return [action for action in (_FORWARD, _LEFT, _RIGHT) if observation["action_mask"][action]]

    def shortest(observation: dict[str, np.ndarray]) -> int:
        branches = observation["observation"][OWN_FEATURES:].reshape(3, -1)
        return max(legal_moves(observation), key=lambda action: branches[action - _LEFT, SHORTEST])

    return {
        "random": lambda observation, _: (rng.choice([*legal_moves(observation), _STOP]), None),
        "random, never stopping": lambda observation, _: (rng.choice(legal_moves(observation)), None),
        "always forward": lambda observation, _: (legal_moves(observation)[0], None),
        "shortest path": lambda observation, _: (shortest(observation), None),
    }


def greedy(policy: Any) -> Controller:
    def act(observation: dict[str, np.ndarray], state: Any) -> tuple[int, Any]:
        decision = policy.act(observation, state)
        return decision.action, decision.state

    return act


def play(game: Any, controller: Controller) -> dict[str, float]:
    """Play one episode of a game that was just reset, and return each result's mean over its trains."""
    totals: dict[str, float] = defaultdict(float)
    observations: dict[str, Any] = {}
    states: dict[str, Any] = {}
    while game.agents:
        actions = {}
        for name, observation in observations.items():
            actions[name], states[name] = controller(observation, states.get(name))
        observations, rewards, _, _, infos = game.step(actions)
        totals["return"] += sum(rewards.values())
        for key in ("arrived", "deadlocked"):
            totals[key] += sum(info.get(key, 0) for info in infos.values())
    return {key: total / len(game.possible_agents) for key, total in totals.items()}


def evaluate(game: Any, controllers: dict[str, Controller], episodes: int) -> dict[str, dict[str, float]]:
    """Return each controller's mean results on the same episodes. `error` is the standard error of `arrived`."""
    played = defaultdict(list)
    for seed in range(FIRST_SEED, FIRST_SEED + episodes):
        game.reset(seed=seed)
        start = pickle.dumps(game.snapshot_state())  # loading this is quicker than making the map again
        for name, controller in controllers.items():
            game.restore_snapshot_state(pickle.loads(start))
            played[name].append(play(game, controller))
    return {
        name: {key: statistics.fmean(result[key] for result in results) for key in results[0]}
        | {"error": statistics.pstdev(result["arrived"] for result in results) / math.sqrt(episodes)}
        for name, results in played.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", nargs="+", metavar="RUN", help="run folders of env=flatland, with the same env.kwargs")
    parser.add_argument("--episodes", type=int, default=500)
    parser.add_argument(
        "--kwargs", type=json.loads, default={}, help="overrides of the run's env.kwargs: '{\"trains\": 5}'"
    )
    arguments = parser.parse_args()
    if arguments.episodes < 1:
        parser.error("--episodes must be 1 or more")
    policies = {run: pipeline.load_policy(run) for run in arguments.runs}
    game = make_flatland(**policies[arguments.runs[0]].config.env.kwargs | arguments.kwargs)
    controllers = {run: greedy(policy) for run, policy in policies.items()} | baselines()
    print("| Policy | Arrived | Deadlocked | Return |\n|---|---|---|---|")
    for name, score in evaluate(game, controllers, arguments.episodes).items():
        arrived = f"{score['arrived']:.1%} ± {100 * score['error']:.1f}"
        print(f"| {name} | {arrived} | {score['deadlocked']:.1%} | {score['return']:.1f} |")


if __name__ == "__main__":
    main()
