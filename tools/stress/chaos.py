"""Disturb the processes and the files of a run at random, and check that nothing is lost or left behind.

The seed fixes the faults and the delays between them. Where each one lands depends on the machine's timing.
"""

import argparse
import sys
import time
from collections import Counter
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from stress import audit
from stress.faults import Fault, Kind, draw_faults
from stress.launch import TIMEOUT_S, Failure, Launch
from stress.run_under_test import ENVS_PER_GROUP, WORKERS, RunUnderTest
from stress.workspace import run_in_workspace


class Subject(NamedTuple):
    """What is trained under the faults."""

    task: str
    overrides: str
    passing_return: float
    fewest_steps: int
    steps_per_fault: int  # about as many as are trained between two, so that learning lasts as long as the faults do


SUBJECTS = {
    "appo": Subject("CartPole-v1", "env=cartpole", 400, 200_000, 15_000),  # random actions score 22
    "sac": Subject(  # and here about -1,200
        "Pendulum-v1",
        "env=pendulum algo=sac model.critic_hidden=[64,64] algo.replay_ratio=8 algo.replay_size=100000 "
        "topology.learner_threads=1",
        -400,
        300_000,
        10_000,
    ),
}
_DETERMINISTIC_SHARE = 0.4  # of those steps, because any fault stops the whole of a deterministic run
_PROGRESS_STEPS = 10_000  # a run that does not train this many within TIMEOUT_S has hung


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/chaos", description=__doc__)
    add = parser.add_argument
    add("--faults", type=int, default=200, metavar="N", help="default: 200")
    add("--seed", type=int, default=0, metavar="S", help="the seed of the faults and of the run (default: 0)")
    add("--algo", choices=SUBJECTS, default="appo", help="appo on CartPole (the default), or sac on Pendulum")
    add("--deterministic", action="store_true", help="also require the final weights of an undisturbed run")
    args = parser.parse_args()
    if args.faults < 1 or args.seed < 0:
        parser.error("--faults must be 1 or more, and --seed 0 or more.")
    return args


def _training_overrides(args: argparse.Namespace, steps: int) -> list[str]:
    """Return the run's settings. The schedule has a length of its own, because the run has no budget."""
    subject = SUBJECTS[args.algo]
    return [
        *subject.overrides.split(),
        f"+env.kwargs.task={subject.task}",
        "env.factory=stress.cartpole:make",
        "device=cpu",
        "callbacks=[]",
        f"seed={args.seed}",
        f"deterministic={args.deterministic}",
        f"algo.schedule_steps={steps}",
        f"topology.actors={WORKERS['actor']}",
        f"topology.envs_per_actor={2 * ENVS_PER_GROUP}",
        f"topology.predictors={WORKERS['predictor']}",
    ]


def _chaos(args: argparse.Namespace, folder: Path) -> None:
    started = time.monotonic()
    faults = draw_faults(args.faults, args.seed)
    subject = SUBJECTS[args.algo]
    steps_per_fault = round(subject.steps_per_fault * (_DETERMINISTIC_SHARE if args.deterministic else 1))
    steps = max(subject.fewest_steps, args.faults * steps_per_fault)
    recovery = [f"recovery.max_restarts={10 * args.faults}", "recovery.timeout_seconds=1.5"]
    saving = ["recovery.checkpoint_seconds=0.2", "total_steps=null"]
    with closing(RunUnderTest([*_training_overrides(args, steps), *recovery, *saving], folder)) as run:
        for number, fault in enumerate(faults, start=1):
            run.inject(fault)
            print(f"{time.monotonic() - started:5.0f} s  {number}/{len(faults)}: {fault.kind.value}", file=sys.stderr)
        run.await_recovery()
        steps_under_faults = run.steps()
        for goal in range(steps_under_faults, steps + _PROGRESS_STEPS, _PROGRESS_STEPS):
            run.launch.run_until(partial(_has_trained, run, goal), "go on training", poll_s=0.1)
        run.finish()
    _report(faults, run, time.monotonic() - started)
    summary = audit.summary_of(run.run_dir)
    score = audit.greedy_score(run.run_dir, subject.task)
    print(f"- No log row twice, of {audit.check_logs(run.run_dir, run.unlogged_steps):,}.")
    print(f"- {summary['steps']:,} steps were trained, {steps_under_faults:,} of them among the faults.")
    print(f"- The agent scores {score:.0f} over {audit.EVALUATION_EPISODES} episodes.", flush=True)
    if score < subject.passing_return:
        raise Failure(f"The agent did not learn: it must score {subject.passing_return}.")
    if args.deterministic:
        undisturbed = [
            *_training_overrides(args, steps),
            f"total_steps={summary['steps']}",
            "hydra.run.dir=undisturbed",
        ]
        with closing(Launch(undisturbed, folder / "undisturbed.log")) as launch:
            launch.expect_exit(0, limit_s=TIMEOUT_S + time.monotonic() - started)
        audit.check_same_training(run.run_dir, folder / "undisturbed", run.unlogged_steps)
        print(f"- The episodes and the weights are an undisturbed run's: {summary['weights_sha256']}.")


def _has_trained(run: RunUnderTest, steps: int) -> bool:
    return run.steps() >= steps


def _report(faults: list[Fault], run: RunUnderTest, seconds: float) -> None:
    counts = Counter(fault.kind for fault in faults)
    print(f"- {len(faults)} faults in {seconds:.0f} s:")
    for kind in Kind:
        print(f"  - {kind.value}: {counts[kind]}")
    print(f"- Kills that left a checkpoint half written: {run.interrupted_saves} of {counts[Kind.KILL_IN_SAVE]}.")
    restarts = audit.summary_of(run.run_dir)["restarts"]
    print(f"- The command was started {len(run.launches)} times, and counted {restarts} restarts of workers.")
    print("- No hang, no orphan and no leaked segment.")
    print(f"- No unreadable checkpoint, of {run.checkpoints_read} read after the kills and at the end.")


if __name__ == "__main__":
    sys.exit(run_in_workspace(partial(_chaos, parse_arguments())))
