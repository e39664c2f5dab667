"""What a run's folder must be like, however the run was treated."""

import csv
import json
import statistics
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any

import gymnasium as gym

import pipeline
from stress.launch import Failure

EVALUATION_EPISODES = 10


def summary_of(run_dir: Path) -> dict[str, Any]:
    return json.loads((run_dir / "summary.json").read_text())


def partial_files(run_dir: Path) -> set[Path]:
    return set((run_dir / "checkpoints").glob(".*.partial"))


def check_checkpoints(run_dir: Path) -> int:
    """Gives how many there are."""
    if damaged := list(run_dir.glob("checkpoints/*.damaged")):
        raise Failure(f"An unreadable checkpoint: a resume set {damaged[0]} aside.")
    paths = list(run_dir.glob("checkpoints/*.safetensors"))
    for path in paths:
        try:
            pipeline.load_policy(path)
        except pipeline.PipelineError as error:
            raise Failure(f"An unreadable checkpoint: {error}") from None
    return len(paths)


def check_logs(run_dir: Path) -> int:
    """Gives the number of rows. Steps that were trained again after a resume would make a total run backwards."""
    try:
        lines = (run_dir / "metrics.jsonl").read_text().splitlines()
        metrics, episodes = [json.loads(line) for line in lines], episodes_of(run_dir)
        for name, rows in (("metrics.jsonl", metrics), ("episodes.csv", episodes)):
            for key in ("steps", "seconds"):
                _check_rising(f"{key} in {name}", (float(row[key]) for row in rows))
    except (ValueError, TypeError) as error:
        raise Failure(f"A log has a broken row: {error}.") from None
    if len(set(lines)) < len(lines):
        raise Failure("metrics.jsonl holds a row twice.")
    if len(episodes) != (counted := summary_of(run_dir)["episodes"]):
        raise Failure(f"episodes.csv has {len(episodes)} rows, and the run counted {counted} episodes.")
    return len(metrics) + len(episodes)


def check_same_training(run_dir: Path, reference: Path) -> None:
    for key in ("steps", "weights_sha256"):
        ours, theirs = (summary_of(folder)[key] for folder in (run_dir, reference))
        if ours != theirs:
            raise Failure(f"{key} is {ours}, and the undisturbed run's is {theirs}.")
    played, expected = ([row | {"seconds": ""} for row in episodes_of(folder)] for folder in (run_dir, reference))
    if played != expected:
        raise Failure("episodes.csv differs from the undisturbed run's in more than its seconds.")


def episodes_of(run_dir: Path) -> list[dict[str, str]]:
    with (run_dir / "episodes.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def cartpole_score(run_dir: Path) -> float:
    policy, env = pipeline.load_policy(run_dir), gym.make("CartPole-v1")
    returns = []
    for seed in range(EVALUATION_EPISODES):
        (observation, _), total, over = env.reset(seed=seed), 0.0, False
        while not over:
            observation, reward, terminated, truncated, _ = env.step(policy.act(observation).action)
            total, over = total + float(reward), terminated or truncated
        returns.append(total)
    return statistics.fmean(returns)


def _check_rising(what: str, values: Iterable[float]) -> None:
    for before, after in pairwise(values):
        if after < before:
            raise Failure(f"A log holds rows twice: {what} goes back from {before} to {after}.")
