"""The steps of the check. Each runs commands as a user would, and returns its result in words or raises StepError."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from gpucheck import ROOT, StepError
from gpucheck.commands import CommandRunner

RESERVED_SECONDS = {"tests": 190, "cartpole": 40, "pictures": 40, "W1": 45, "W2": 45, "W3": 65}
STEP_NAMES = list(RESERVED_SECONDS)
BEST_PICTURE_RETURN = 8  # one for each step of an episode
_CARTPOLE_TARGET = 475
_PICTURES = [
    "env.factory=gpucheck.pictures:FindTheSquare",
    "env.num_envs=16",
    "algo.rollout=8",
    "algo.batch_size=128",
    "algo.epochs=1",
    "algo.lr=5e-4",
    "algo.gamma=0.5",
    "algo.entropy_coef=0",
    "model.conv_features=128",
    "total_steps=200000",
]
_BENCHMARK_SECONDS = 5


@dataclass(frozen=True)
class Step:
    name: str
    reserved_s: float  # its part of the check's time; it also gets what earlier steps did not use
    run: Callable[[CommandRunner], str]
    required: bool = False  # whether the later steps depend on it


def make_steps(names: Sequence[str], python: Path, device: str) -> list[Step]:
    """Return the named steps, in the order in which they run."""
    functions: dict[str, Callable[..., str]] = {
        "tests": run_tests,
        "cartpole": partial(train, overrides=["env=cartpole_novel"], target=_CARTPOLE_TARGET),
        "pictures": partial(train, overrides=_PICTURES, target=BEST_PICTURE_RETURN),
        "W1": partial(run_benchmark, workload="W1"),
        "W2": partial(run_benchmark, workload="W2"),
        "W3": partial(run_benchmark, workload="W3"),
    }
    return [
        Step(name, reserved_s, partial(functions[name], python=python, device=device))
        for name, reserved_s in RESERVED_SECONDS.items()
        if name in names
    ]


def run_tests(runner: CommandRunner, python: Path, device: str, tests: Path = ROOT / "tests") -> str:
    # On a GPU every process starts as a user's would, and not from the tests' fork servers.
    selection = ["-m", "gpu", "--cold"] if device == "cuda" else ["--cpu-variants"]
    # Only these plugins are loaded, because the node's own may not work with this version of pytest.
    plugins = ["-p", "gpucheck.pytest_plugin", "-p", "pytest_timeout", "-p", "xdist.plugin", "-p", "no:cacheprovider"]
    options = ["--continue-on-collection-errors", "--verbose", "--tb=short", "-rfEs"]
    results = runner.folder / "results.xml"
    status = runner.run(
        [python, "-m", "pytest", *selection, *plugins, *options, f"--junitxml={results}", tests],
        {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
    )
    if not results.exists():
        raise StepError(f"pytest exited with status {status}, and wrote no results.")
    return summarize_tests(results.read_text(), status)


def summarize_tests(junit_xml: str, status: int) -> str:
    """Return pytest's counts, or raise StepError if a test failed or none passed."""
    counts = Counter(_outcome(case) for case in ElementTree.fromstring(junit_xml).iter("testcase"))
    text = f"{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped."
    if counts["failed"]:
        raise StepError(text)
    if not counts["passed"]:
        raise StepError(f"No test ran: {text}")
    if status != 0:
        raise StepError(f"pytest exited with status {status}: {text}")
    return text


def train(runner: CommandRunner, python: Path, device: str, overrides: Sequence[str], target: float) -> str:
    # Without restarts, a worker that crashes fails the step even if the run could go on.
    settings = [f"target_return={target}", f"device={device}", "seed=1", "recovery.max_restarts=0", "hydra.run.dir=run"]
    runner.check([python, "-m", "pipeline", "train", *overrides, *settings])
    return summarize_training(json.loads((runner.folder / "run" / "summary.json").read_text()), target)


def summarize_training(summary: dict[str, Any], target: float) -> str:
    """Describe a run from its summary.json, or raise StepError if it ended below `target`."""
    mean_return = summary["mean_return"]
    if mean_return is None:
        raise StepError(f"No episode ended in {summary['steps']:,} steps.")
    text = (
        f"The mean return was {mean_return:g} after {summary['steps']:,} steps, with a target of {target:g}. "
        f"It started in {summary['startup_seconds']:.1f} s and trained at {summary['steps_per_second']:,.0f} steps/s."
    )
    if not mean_return >= target:
        raise StepError(text)
    return text


def run_benchmark(runner: CommandRunner, python: Path, device: str, workload: str) -> str:
    results = runner.folder / "results.json"
    options = ["--no-peers", "--rounds=1", f"--seconds={_BENCHMARK_SECONDS}", f"--device={device}", f"--json={results}"]
    runner.check([python, "-m", "benchmark", workload, *options])
    if not results.exists():
        raise StepError("The benchmark measured nothing.")
    runs = json.loads(results.read_text())["workloads"][workload]["runs"]
    speed = runs["pipeline"][0]["steps_per_second"]
    bound = runs["Bound"][0]["steps_per_second"]
    return f"{speed:,.0f} steps/s, which is {speed / bound:.0%} of the bound of {bound:,.0f}."


def _outcome(case: ElementTree.Element) -> str:
    tags = {child.tag for child in case}
    if tags & {"failure", "error"}:
        return "failed"
    return "skipped" if "skipped" in tags else "passed"
