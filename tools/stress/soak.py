"""Sample the resources that a long run or a sweep holds, and fail if they grow."""

import argparse
import sys
import time
from contextlib import closing
from functools import partial
from pathlib import Path

from stress.launch import Failure, Launch
from stress.usage import FEWEST_SAMPLES, Sample, sample, trends
from stress.workspace import run_in_workspace

_SAMPLES = 100  # in one long run
_JOB_STEPS = 30_000
# Everything that works throughout a run is turned on: saves, evaluations, trackers and recording.
_OVERRIDES = [
    "env=cartpole",
    "device=cpu",
    "total_steps=null",
    "callbacks=[checkpoint,eval,progress,tensorboard]",
    "callbacks.checkpoint.args.keep_last=2",
    "callbacks.eval.args.eval_freq=100000",
    "callbacks.eval.args.n_eval_episodes=2",
    "snapshots=every_100",
    "snapshots.max_megabytes=5",
    "recovery.checkpoint_seconds=5",
]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/soak", description=__doc__)
    modes = parser.add_subparsers(dest="mode", required=True)
    run = modes.add_parser("run", help="one long run")
    run.add_argument(
        "--seconds",
        type=float,
        default=600,
        help="the run's length, whose first fifth must cover the warm-up (default: 600)",
    )
    sweep = modes.add_parser("sweep", help="many short jobs in one process, under Hydra's basic launcher")
    sweep.add_argument("--jobs", type=int, default=30, help="default: 30")
    for mode in (run, sweep):
        mode.add_argument("overrides", nargs="*", help="for pipeline train, such as model=lstm")
    args = parser.parse_args()
    if args.mode == "run" and not args.seconds > 0:
        parser.error("--seconds must be above 0.")
    if args.mode == "sweep" and args.jobs < FEWEST_SAMPLES:
        parser.error(f"--jobs must be {FEWEST_SAMPLES} or more.")
    return args


def _sample_run(args: argparse.Namespace, folder: Path) -> list[Sample]:
    arguments = [*_OVERRIDES, f"max_seconds={args.seconds}", "hydra.run.dir=run", *args.overrides]
    samples = []
    with closing(Launch(arguments, folder / "run.log")) as launch:
        launch.run_until(launch.has_begun, "begin to train")
        started = time.monotonic()
        for number in range(_SAMPLES):
            time.sleep(max(0.0, started + args.seconds * number / _SAMPLES - time.monotonic()))
            samples.append(sample(launch.main))
            if launch.main.poll() is not None:
                break
        # At least half of the last fifth of the samples must be there for its median.
        if len(samples) < _SAMPLES - _SAMPLES // (2 * FEWEST_SAMPLES):
            raise launch.failure("The run ended early")
        launch.expect_exit(0)
    return samples


def _sample_sweep(args: argparse.Namespace, folder: Path) -> list[Sample]:
    """Sample each job of a sweep after its first evaluation, when all of its processes are at work."""
    jobs = [
        f"seed=range({args.jobs})",
        f"total_steps={_JOB_STEPS}",
        f"callbacks.eval.args.eval_freq={_JOB_STEPS // 3}",
        "callbacks.eval.args.asynchronous=false",
        "hydra.sweep.dir=sweep",
        "hydra.sweep.subdir=${hydra.job.num}",
    ]
    samples = []
    with closing(Launch(["-m", *_OVERRIDES, *jobs, *args.overrides], folder / "sweep.log")) as launch:
        for number in range(1, args.jobs + 1):
            launch.run_until((folder / f"sweep/{number - 1}/evaluations.npz").exists, f"evaluate job {number}")
            samples.append(sample(launch.main))
            print(f"Job {number} of {args.jobs}", file=sys.stderr)
        launch.expect_exit(0)
    return samples


def _soak(args: argparse.Namespace, folder: Path) -> None:
    samples = _sample_run(args, folder) if args.mode == "run" else _sample_sweep(args, folder)
    found = trends(samples)
    print(f"{'Processes':<11}{'Figure':<22}{'Early':>9}{'Late':>9}")
    for trend in found:
        note = "  grows" if trend.grows else ""
        print(f"{trend.role:<11}{trend.figure:<22}{trend.early:>9.1f}{trend.late:>9.1f}{note}")
    growing = [f"{trend.figure} ({trend.role})" for trend in found if trend.grows]
    if growing:
        raise Failure(f"These grow: {'; '.join(growing)}.")


if __name__ == "__main__":
    sys.exit(run_in_workspace(partial(_soak, parse_arguments())))
