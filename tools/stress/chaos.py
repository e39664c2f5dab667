"""Kills and freezes the processes of a CartPole run at random, and checks that nothing is lost or left behind.

The seed fixes the faults and the delays between them. Where each one lands depends on the machine's timing.
"""

import argparse
import sys
import time
from collections import Counter
from contextlib import closing
from functools import partial
from pathlib import Path

from stress import audit
from stress.faults import Fault, Kind, draw_faults
from stress.launch import PATIENCE_S, Failure, Launch
from stress.subject import ENVS_PER_GROUP, WORKERS, Subject
from stress.workspace import run_in_workspace

PASS_MARK = 400  # of 500; random actions score 22
_FEWEST_STEPS = 200_000
# About what is trained between two, so that learning lasts as long as the faults do. In lockstep any fault stops all.
_STEPS_PER_FAULT, _LOCKSTEP_STEPS_PER_FAULT = 15_000, 6_000
_LEAP = 10_000  # steps that must be trained within the patience


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/chaos", description=__doc__)
    add = parser.add_argument
    add("--faults", type=int, default=200, metavar="N", help="default: 200")
    add("--seed", type=int, default=0, metavar="S", help="of the faults and of the run (default: 0)")
    add("--deterministic", action="store_true", help="the final weights must then be an undisturbed run's")
    args = parser.parse_args()
    if args.faults < 1 or args.seed < 0:
        parser.error("--faults must be 1 or more, and --seed 0 or more.")
    return args


def _training(args: argparse.Namespace, steps: int) -> list[str]:
    """The schedule has a length of its own, since the run has no budget: it must outlast the faults."""
    return [
        *["env=cartpole", "env.factory=stress.cartpole:make", "device=cpu", "callbacks=[]"],
        *[f"seed={args.seed}", f"deterministic={args.deterministic}", f"algo.schedule_steps={steps}"],
        *[f"topology.actors={WORKERS['actor']}", f"topology.envs_per_actor={2 * ENVS_PER_GROUP}"],
        f"topology.predictors={WORKERS['predictor']}",
    ]


def _chaos(args: argparse.Namespace, folder: Path) -> None:
    started, faults = time.monotonic(), draw_faults(args.faults, args.seed)
    steps = max(_FEWEST_STEPS, args.faults * (_LOCKSTEP_STEPS_PER_FAULT if args.deterministic else _STEPS_PER_FAULT))
    recovery = [f"recovery.max_restarts={10 * args.faults}", "recovery.timeout_seconds=1.5"]
    saving = ["recovery.checkpoint_seconds=0.2", "total_steps=null"]
    with closing(Subject([*_training(args, steps), *recovery, *saving], folder)) as subject:
        for number, fault in enumerate(faults, start=1):
            subject.deal(fault)
            print(f"{time.monotonic() - started:5.0f} s  {number}/{len(faults)}: {fault.kind.value}", file=sys.stderr)
        subject.await_health()
        steps_under_faults = subject.steps()
        for goal in range(steps_under_faults, steps + _LEAP, _LEAP):
            subject.launch.run_until(partial(_has_trained, subject, goal), "go on training", poll_s=0.1)
        subject.finish()
    _report(faults, subject, time.monotonic() - started)
    summary, score = audit.summary_of(subject.run_dir), audit.cartpole_score(subject.run_dir)
    print(f"- No log row twice, of {audit.check_logs(subject.run_dir):,}.")
    print(f"- {summary['steps']:,} steps were trained, {steps_under_faults:,} of them among the faults.")
    print(f"- The agent scores {score:.0f} over {audit.EVALUATION_EPISODES} episodes.", flush=True)
    if score < PASS_MARK:
        raise Failure(f"The agent did not learn: it must score {PASS_MARK}.")
    if args.deterministic:
        undisturbed = [*_training(args, steps), f"total_steps={summary['steps']}", "hydra.run.dir=undisturbed"]
        with closing(Launch(undisturbed, folder / "undisturbed.log")) as launch:
            launch.expect_exit(0, limit_s=PATIENCE_S + time.monotonic() - started)
        audit.check_same_training(subject.run_dir, folder / "undisturbed")
        print(f"- The episodes and the weights are an undisturbed run's: {summary['weights_sha256']}.")


def _has_trained(subject: Subject, steps: int) -> bool:
    return subject.steps() >= steps


def _report(faults: list[Fault], subject: Subject, seconds: float) -> None:
    counts = Counter(fault.kind for fault in faults)
    print(f"- {len(faults)} faults in {seconds:.0f} s:")
    for kind in Kind:
        print(f"  - {kind.value}: {counts[kind]}")
    print(f"- Kills that left a checkpoint half written: {subject.saves_hit} of {counts[Kind.KILL_IN_SAVE]}.")
    restarts = audit.summary_of(subject.run_dir)["restarts"]
    print(f"- The command was started {len(subject.launches)} times, and counted {restarts} restarts of workers.")
    print("- No hang, no orphan and no leaked segment.")
    print(f"- No unreadable checkpoint, of {subject.checkpoints_read} read after the kills and at the end.")


if __name__ == "__main__":
    sys.exit(run_in_workspace(partial(_chaos, parse_arguments())))
