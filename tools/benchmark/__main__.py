"""Compare pipeline with other trainers, its peers. Tables go to standard output, and progress to standard error."""

import argparse
import json
import signal
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

from benchmark import machine, report, rounds
from benchmark.install import ensure_installed
from benchmark.job import JobError
from benchmark.measure import Trainer
from benchmark.ours import Pipeline
from benchmark.own_metrics import OWN_METRICS
from benchmark.peers import PEERS, TUNED_ON_CORES
from benchmark.workloads import WORKLOADS

DEFAULT_WORKLOADS = ["W1", "W2", "W3", "L1", *OWN_METRICS]
TITLES = {name: entry.title for entries in (WORKLOADS, OWN_METRICS) for name, entry in entries.items()}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/bench", description=__doc__)
    known = "; ".join(f"{name}: {title}" for name, title in TITLES.items())
    add = parser.add_argument
    add("workloads", nargs="*", default=DEFAULT_WORKLOADS, help=f"{known} (default: all but W4, G1, L2, O1 and O2)")
    add("--rounds", type=int, default=3, help="measurements of each trainer (default: 3)")
    add("--seconds", type=float, default=20, help="length of a speed measurement (default: 20)")
    add("--cap", type=float, default=150, help="seconds before a run counts as unsolved (default: 150)")
    add("--device", choices=["cpu", "cuda"], default="cpu", help="for every trainer (default: cpu)")
    add("--json", type=Path, metavar="FILE", help="also write every measurement to FILE")
    peers = parser.add_mutually_exclusive_group()
    peers.add_argument("--peers", default=",".join(PEERS), help="default: %(default)s")
    peers.add_argument("--no-peers", action="store_true", help="measure only pipeline and the bound")

    args = parser.parse_args()
    args.peers = [] if args.no_peers else args.peers.split(",")
    for kind, names, choices in (("workload", args.workloads, TITLES), ("peer", args.peers, PEERS)):
        for name in names:
            if name not in choices:
                parser.error(f"there is no {kind} {name!r}. Choose from {', '.join(choices)}.")
    for option in ("rounds", "seconds", "cap"):
        if not getattr(args, option) > 0:
            parser.error(f"--{option} is {getattr(args, option)}, but must be above 0.")
    if args.json and (args.json.is_dir() or not args.json.parent.is_dir()):
        parser.error(f"--json {args.json} must name a file in a folder that exists.")
    return args


def compare(args: argparse.Namespace) -> int:
    """Measure and print each workload, and return the exit status."""
    gpu = machine.gpu_name() if args.device == "cuda" else None
    if args.device == "cuda" and gpu is None:
        print("Skipped: --device cuda needs a GPU, and torch finds none.")
        return 0

    compared = [WORKLOADS[name] for name in args.workloads if name in WORKLOADS]
    peers = [PEERS[key] for key in args.peers if any(map(PEERS[key].can_run, compared))]
    for peer in peers:
        ensure_installed(peer)
    trainers: list[Trainer] = [Pipeline(), *peers]
    settings = rounds.Settings(rounds=args.rounds, seconds=args.seconds, cap_seconds=args.cap, device=args.device)
    versions = {trainer.name: machine.versions(trainer.python, trainer.packages) for trainer in trainers}
    record: dict[str, Any] = {"machine": machine.describe(gpu), "versions": versions, **asdict(settings)}

    print(f"- Machine: {record['machine']}")
    for name, packages in versions.items():
        print(f"- {name}: {packages}")
    print(f"- Interleaved rounds: {settings.rounds}. Figures are medians, with the range in brackets.", flush=True)
    if peers and (gpu or machine.cores() != TUNED_ON_CORES):
        print(f"- The peers were tuned on {TUNED_ON_CORES} cores and no GPU; other settings may suit them here.")

    failed = False
    for name in args.workloads:
        if name in OWN_METRICS:
            metric = OWN_METRICS[name]
            values = [metric.measure(settings.device, seed, settings.seconds) for seed in range(1, settings.rounds + 1)]
            text = report.metric_markdown(f"{name}: {metric.title}", metric.label, values, metric.template)
            data = {metric.key: values}
        else:
            results = rounds.run(WORKLOADS[name], trainers, settings)
            failed = failed or bool(results.failures)
            text = report.markdown(results, settings.cap_seconds)
            data = report.plain_data(results)
        print(f"\n{text}", flush=True)
        record.setdefault("workloads", {})[name] = data
        # The file is saved after each workload, so that an interruption keeps the finished ones.
        if args.json:
            args.json.write_text(json.dumps(record, indent=2) + "\n")
    return 1 if failed else 0


def main() -> int:
    args = parse_arguments()
    # Jobs do not get the terminal's signals, so we must unwind to end them. A handler also keeps them from
    # inheriting an ignored SIGINT, as they would when a script starts the benchmark in the background.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _frame: sys.exit(128 + received))
    try:
        return compare(args)
    except JobError as error:
        print(error, file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
