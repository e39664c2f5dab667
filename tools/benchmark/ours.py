"""Running pipeline as a user does, and reading its run folder."""

import json
import re
import sys
from contextlib import AbstractContextManager

from benchmark.figures import UNSOLVED, Mark
from benchmark.job import PATIENCE_S, Job, start
from benchmark.logs import whole_lines
from benchmark.workloads import TARGET_RETURN, Workload

RUN_FOLDER = "run"
FIRST_STEP_LINE = re.compile(r"[^A-Za-z]*(INFO[^A-Za-z]*)?Training\b")


class Pipeline:
    name = "pipeline"
    python = sys.executable
    packages: tuple[str, ...] = ("rl-pipeline",)

    def start(self, workload: Workload, device: str, seed: int) -> AbstractContextManager[Job]:
        settings = ["total_steps=null", f"device={device}", f"seed={seed}", f"hydra.run.dir={RUN_FOLDER}"]
        return start([self.python, "-m", "pipeline", "train", *workload.overrides, *settings], {}, grace_s=30)

    def first_step_seconds(self, job: Job) -> float | None:
        # The line carries no reading of our clock, so this is as exact as the caller's polling.
        return job.elapsed() if any(FIRST_STEP_LINE.match(line) for line in job.output()) else None

    def marks(self, job: Job, workload: Workload) -> list[Mark]:
        return metrics_marks(whole_lines(job.folder / RUN_FOLDER / "metrics.jsonl"))

    def await_training(self, job: Job, workload: Workload) -> None:
        job.run_until(lambda: bool(self.marks(job, workload)), "train", PATIENCE_S, 0.05)

    def solve_seconds(self, job: Job, cap_s: float) -> float:
        """Counts to the process's exit, so it includes the last checkpoint and the shutdown."""
        if not job.exits_within(cap_s):
            return UNSOLVED
        seconds = job.elapsed()
        summary = json.loads((job.folder / RUN_FOLDER / "summary.json").read_text())
        solved = summary["status"] == "stopped" and summary["mean_return"] >= TARGET_RETURN
        return seconds if solved else UNSOLVED


def metrics_marks(lines: list[str]) -> list[Mark]:
    """One mark for each row that reports a new update, at the time of that update and not of the row."""
    marks: list[Mark] = []
    for row in map(json.loads, lines):
        if row["steps"] > (marks[-1].steps if marks else 0):
            marks.append(Mark(row["update_seconds"], row["steps"]))
    return marks
