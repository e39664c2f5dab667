"""`python -m pipeline.workers ROLE NUMBER DESCRIPTOR`. The role and number are there for `ps`."""

import sys
from importlib import import_module

from pipeline.imports import made_to_last

if __name__ == "__main__":
    role, _, descriptor = sys.argv[1:]
    load = made_to_last()(import_module)
    # The role is imported before the job comes, so that a predictor loads torch while the main process does.
    load("pipeline.workers.child").run_worker(int(descriptor), preload=lambda: load(f"pipeline.workers.{role}"))
