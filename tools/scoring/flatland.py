"""Score a run's policy and the baselines on the same Flatland episodes, whose seeds training never draws.

python -m tools.scoring.flatland RUN [--episodes N] [--kwargs JSON]
"""

import argparse
import json
import math
import pickle
import statistics
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import pipeline
from pipeline.envs.flatland import make_flatland

FIRST_SEED = 2**30  # training's seeds are all below this
EPISODES = 100
LARGER: dict[str, Any] = {"trains": 6, "width": 35, "height": 35, "cities": 3}
_COMPARED = ("shortest path", "deadlock avoidance")

Observation = dict[str, np.ndarray]
# A function from a train's handle and its observation to its action. It serves one episode.
Driver = Callable[[int, Observation], int]
# A function from a `RailEnv` at the start of an episode to that episode's driver.
Controller = Callable[[Any], Driver]


def baselines() -> dict[str, Controller]:
    """Return the fixed policies. Like the agent, they act only where there is a choice, and take only legal actions."""
    # Late, so that a table can name `judge` without flatland-rl. Relative, as this is also `tools.scoring.flatland`.
    from .flatland_baselines import RandomActions, ReservedRoutes, ShortestPath, always_forward

    return {
        "random": RandomActions,
        "always forward": lambda _: always_forward,
        "shortest path": ShortestPath,
        "deadlock avoidance": ReservedRoutes,
    }


def greedy(policy: Any) -> Controller:
    def begin(env: Any) -> Driver:
        states: dict[int, Any] = {}

        def act(handle: int, observation: Observation) -> int:
            decision = policy.act(observation, states.get(handle))
            states[handle] = decision.state
            return decision.action

        return act

    return begin


def play(game: Any, controller: Controller) -> dict[str, float]:
    """Play one episode of a game that was just reset, and return each result's mean over its trains.

    `normalised` is Flatland's own score, which is 1 if every train is on time and 0 at worst.
    """
    env = game.callback_env
    names = game.possible_agents
    driver = controller(env)
    returns = dict.fromkeys(names, 0.0)
    counts = {"arrived": 0, "deadlocked": 0}
    observations: dict[str, Observation] = {}
    while game.agents:
        actions = {name: driver(names.index(name), observation) for name, observation in observations.items()}
        observations, rewards, _, _, infos = game.step(actions)
        for name, reward in rewards.items():
            returns[name] += reward
        for key in counts:
            counts[key] += sum(info.get(key, 0) for info in infos.values())
    score = env.rewards.normalize(*returns.values(), num_agents=len(names), max_episode_steps=env._max_episode_steps)
    return {key: count / len(names) for key, count in counts.items()} | {"normalised": float(score)}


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


def judge(run_folder: Path, episodes: int = EPISODES) -> dict[str, float]:
    """Return the percentage of trains that arrive and the normalised score, for a run and for two baselines.

    They play on maps like the run's own, and then on the `LARGER` ones. The run's own arrivals come first.
    """
    policy = pipeline.load_policy(run_folder)
    controllers = {"": greedy(policy)} | {f"{name} ": baselines()[name] for name in _COMPARED}
    figures = {}
    for maps, changes in (("", {}), ("larger: ", LARGER)):
        game = make_flatland(**policy.config.env.kwargs | changes)
        for name, score in evaluate(game, controllers, episodes).items():
            figures[f"{maps}{name}arrived %"] = 100 * score["arrived"]
            figures[f"{maps}{name}normalised"] = score["normalised"]
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", nargs="+", metavar="RUN", help="run folders of env=flatland, with the same env.kwargs")
    parser.add_argument("--episodes", type=int, default=EPISODES)
    parser.add_argument(
        "--kwargs", type=json.loads, default={}, help="overrides of the run's env.kwargs: '{\"trains\": 5}'"
    )
    arguments = parser.parse_args()
    if arguments.episodes < 1:
        parser.error("--episodes must be 1 or more")
    policies = {run: pipeline.load_policy(run) for run in arguments.runs}
    game = make_flatland(**policies[arguments.runs[0]].config.env.kwargs | arguments.kwargs)
    controllers = {run: greedy(policy) for run, policy in policies.items()} | baselines()
    print("| Policy | Arrived | Deadlocked | Normalised score |\n|---|---|---|---|")
    for name, score in evaluate(game, controllers, arguments.episodes).items():
        arrived = f"{score['arrived']:.1%} ± {100 * score['error']:.1f}"
        print(f"| {name} | {arrived} | {score['deadlocked']:.1%} | {score['normalised']:.3f} |")


if __name__ == "__main__":
    main()
