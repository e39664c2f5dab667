"""Checks of a run's folder, which must pass whatever faults the run had."""

import csv
import json
import statistics
from collections.abc import Iterable, Sequence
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


def checkpoints_of(run_dir: Path) -> list[Path]:
    """Return the checkpoints, oldest first."""
    return sorted(run_dir.glob("checkpoints/*.safetensors"), key=steps_of_checkpoint)


def steps_of_checkpoint(path: Path) -> int:
    return int(path.stem.split("_")[-2])


def stored_files(run_dir: Path) -> dict[Path, int]:
    """Return the size of each log of results and of each checkpoint."""
    paths = [run_dir / "episodes.csv", run_dir / "metrics.jsonl", *checkpoints_of(run_dir)]
    return {path: path.lstat().st_size for path in paths}


def check_checkpoints(run_dir: Path) -> int:
    """Check that every checkpoint loads, and return how many there are."""
    damaged = list(run_dir.glob("checkpoints/*.damaged"))
    if damaged:
        raise Failure(f"An unreadable checkpoint: a resume set {damaged[0]} aside.")
    paths = checkpoints_of(run_dir)
    for path in paths:
        try:
            pipeline.load_policy(path)
        except pipeline.PipelineError as error:
            raise Failure(f"An unreadable checkpoint: {error}") from None
    return len(paths)


def check_logs(run_dir: Path, unlogged_steps: Sequence[range] = ()) -> int:
    """Check that no row of the logs is broken or repeated, and return the number of rows.

    Steps that were logged again after a resume would make a total run backwards. Rows may be missing only if the
    disk was full, which it was in `unlogged_steps`.
    """
    try:
        lines = (run_dir / "metrics.jsonl").read_text().splitlines()
        metrics = [json.loads(line) for line in lines]
        episodes = episodes_of(run_dir)
        for name, rows in (("metrics.jsonl", metrics), ("episodes.csv", episodes)):
            for key in ("steps", "seconds"):
                _check_rising(f"{key} in {name}", (float(row[key]) for row in rows))
    except (ValueError, TypeError) as error:
        raise Failure(f"A log has a broken row: {error}.") from None
    if len(set(lines)) < len(lines):
        raise Failure("metrics.jsonl holds a row twice.")
    counted = summary_of(run_dir)["episodes"]
    if len(episodes) > counted or (len(episodes) < counted and not unlogged_steps):
        raise Failure(f"episodes.csv has {len(episodes)} rows, and the run counted {counted} episodes.")
    return len(metrics) + len(episodes)


def check_same_training(run_dir: Path, reference: Path, unlogged_steps: Sequence[range] = ()) -> None:
    """Check that two runs have the same steps, weights and episodes."""
    for key in ("steps", "weights_sha256"):
        actual = summary_of(run_dir)[key]
        expected = summary_of(reference)[key]
        if actual != expected:
            raise Failure(f"{key} is {actual}, and the undisturbed run's is {expected}.")
    if _untimed_episodes(run_dir, unlogged_steps) != _untimed_episodes(reference, unlogged_steps):
        raise Failure("episodes.csv differs from the undisturbed run's in more than its seconds.")


def episodes_of(run_dir: Path) -> list[dict[str, str]]:
    with (run_dir / "episodes.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def greedy_score(run_dir: Path, task: str = "CartPole-v1") -> float:
    """Return the greedy policy's mean return on a Gymnasium task."""
    policy = pipeline.load_policy(run_dir)
    env = gym.make(task)
    returns = []
    for seed in range(EVALUATION_EPISODES):
        observation, _ = env.reset(seed=seed)
        total = 0.0
        done = False
        while not done:
            observation, reward, terminated, truncated, _ = env.step(policy.act(observation).action)
            total += float(reward)
            done = terminated or truncated
        returns.append(total)
    return statistics.fmean(returns)


def _untimed_episodes(run_dir: Path, leaving_out: Sequence[range]) -> list[dict[str, str]]:
    rows = [row | {"seconds": ""} for row in episodes_of(run_dir)]
    return [row for row in rows if not any(int(row["steps"]) in steps for steps in leaving_out)]


def _check_rising(what: str, values: Iterable[float]) -> None:
    for before, after in pairwise(values):
        if after < before:
            raise Failure(f"A log holds rows twice: {what} goes back from {before} to {after}.")
