"""The flags that `pipeline eval` and `pipeline play` share, so that the two play the same episodes."""

import argparse


def add_acting_flags(parser: argparse.ArgumentParser, checkpoints: str = "last|best|STEPS") -> None:
    parser.add_argument(
        "--checkpoint", default="last", metavar=checkpoints, help="which of a run's checkpoints; default: last"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="episode i uses seed S+i; default: 0")
    parser.add_argument("--sample", action="store_true", help="sample actions, or with R2D2 explore; default: greedy")
    parser.add_argument(
        "--max-steps", type=int, default=100_000, metavar="N", help="the most steps of one episode; default: 100000"
    )
