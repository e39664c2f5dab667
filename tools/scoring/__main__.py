"""Train a table of tasks and seeds, and print each score beside its published figure. The same command resumes.

The table goes to standard output, and progress to standard error. docs/results.md describes the tables.
"""

import argparse
import signal
import sys
from pathlib import Path

from pipeline.errors import PipelineError
from scoring.report import markdown
from scoring.run import Run
from scoring.table import are_valid_seeds, choose_rows, find_table, read_rows, table_names
from scoring.trainers import TRAINERS
from scoring.training import train_all


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tools/scores", description=__doc__)
    add = parser.add_argument
    add("table", help=f"{', '.join(table_names())}, or the path of a YAML file")
    add("--output", type=Path, metavar="FOLDER", help="where the runs are kept (default: runs/scores/TABLE)")
    add("--rows", nargs="+", default=["*"], metavar="LABEL", help="only these rows; * stands for any text")
    add("--seeds", nargs="+", type=int, metavar="SEED", help="these seeds in place of each row's own")
    add("--no-train", action="store_true", help="only print the scores of the runs that have finished")
    args = parser.parse_args()
    if args.seeds and not are_valid_seeds(args.seeds):
        parser.error(f"--seeds is {args.seeds}. Give each seed once, and none below 0.")
    return args


def score(args: argparse.Namespace) -> int:
    """Train and print the table, and return the exit status."""
    path = find_table(args.table)
    output = (args.output or Path("runs/scores", path.stem)).absolute()
    rows = choose_rows(read_rows(path, TRAINERS), args.rows)
    runs = [Run(row, seed, output) for row in rows for seed in args.seeds or row.seeds]
    for run in runs:
        run.require_same_settings()
    status = 0 if args.no_train else train_all(runs, output)
    print(markdown(runs))
    return status


def main() -> None:
    try:
        sys.exit(score(parse_arguments()))
    except PipelineError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


if __name__ == "__main__":
    main()
