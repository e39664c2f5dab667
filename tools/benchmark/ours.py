"""Running pipeline as a user does, and reading its run folder."""

import json
import re
import sys
from contextlib import AbstractContextManager

from benchmark.arithmetic import UNSOLVED, Progress
from benchmark.job import TIMEOUT_S, Job, start
from benchmark.logs import whole_lines
from benchmark.workloads import Workload

RUN_FOLDER = "run"
FIRST_STEP_LINE = re.compile(r"[^A-Za-z]*(INFO[^A-Za-z]*)?Training\b")


class Pipeline:
    """This project as one of the trainers, with the same methods as a Peer."""

    name = "pipeline"
    python = sys.executable
    packages: tuple[str, ...] = ("rl-pipeline",)

    def can_run(self, workload: Workload) -> bool:
        return True

    def start(self, workload: Workload, device: str, seed: int) -> AbstractContextManager[Job]:
        settings = ["total_steps=null", f"device={device}", f"seed={seed}", f"hydra.run.dir={RUN_FOLDER}"]
        return start([self.python, "-m", "pipeline", "train", *workload.overrides, *settings], {}, grace_s=30)

    def first_step_seconds(self, job: Job) -> float | None:
        # The line has no monotonic time in it, so the result is only as exact as the caller's polling.
        return job.elapsed() if any(FIRST_STEP_LINE.match(line) for line in job.output()) else None

    def progress(self, job: Job, workload: Workload) -> list[Progress]:
        lines = whole_lines(job.folder / RUN_FOLDER / "metrics.jsonl")
        return metrics_progress(lines, "updates" if workload.is_off_policy else "steps")

    def await_training(self, job: Job, workload: Workload) -> None:
        job.run_until(lambda: bool(self.progress(job, workload)), "train", TIMEOUT_S, 0.05)

    def solve_seconds(self, job: Job, workload: Workload, cap_s: float) -> float:
        """Return the seconds until the process exits, which include the last checkpoint and the shutdown."""
        if not job.exits_within(cap_s):
            return UNSOLVED
        seconds = job.elapsed()
        summary = json.loads((job.folder / RUN_FOLDER / "summary.json").read_text())
        solved = summary["status"] == "stopped" and summary["mean_return"] >= workload.target_return
        return seconds if solved else UNSOLVED


def metrics_progress(lines: list[str], count: str = "steps") -> list[Progress]:
    """Return the progress at each new update in metrics.jsonl, timed at the update and not at its row."""
    points: list[Progress] = []
    for row in map(json.loads, lines):
        if row[count] > (points[-1].steps if points else 0):
            points.append(Progress(row["update_seconds"], row[count]))
    return points
