"""The flags that `pipeline eval` and `pipeline play` share, so that the two play the same episodes."""

import argparse


def add_acting_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--checkpoint", default="last", metavar="last|best|STEPS", help="which of a run's; default: last")
    add("--seed", type=int, default=0, metavar="S", help="episode i uses seed S+i; default: 0")
    add("--sample", action="store_true", help="sample actions instead of taking the likeliest")
    add("--max-steps", type=int, default=100_000, metavar="N", help="of one episode; default: 100000")
