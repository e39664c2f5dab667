"""Print as JSON what a row's `judge` makes of a run: python -m scoring.judge MODULE:FUNCTION RUN"""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path

import torch

from pipeline.imports import import_callable


def main() -> None:
    name, folder = sys.argv[1:]
    torch.set_num_threads(1)  # more only slow down a batch of one
    with redirect_stdout(sys.stderr):
        figures = import_callable(name, "judge")(Path(folder))
    print(json.dumps({"mean_return": next(iter(figures.values())), "figures": figures}))


if __name__ == "__main__":
    main()
