"""`python -m pipeline.workers ROLE NUMBER DESCRIPTOR`. The role and number are there for `ps`."""

import sys
from importlib import import_module

from pipeline.workers.child import run_worker

if __name__ == "__main__":
    role, _, descriptor = sys.argv[1:]
    # Imported before the job comes, so that a predictor loads torch while the main process does.
    run_worker(int(descriptor), preload=lambda: import_module(f"pipeline.workers.{role}"))
