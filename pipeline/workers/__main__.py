"""`python -m pipeline.workers ROLE NUMBER DESCRIPTOR`. The role and number are there for `ps`."""

import gc
import sys
from importlib import import_module


def preload(role: str) -> None:
    """Before the job comes, so that a predictor loads torch while the main process does."""
    import_module(f"pipeline.workers.{role}")
    gc.freeze()
    gc.enable()


if __name__ == "__main__":
    gc.disable()  # imports make many objects and no garbage
    role, _, descriptor = sys.argv[1:]
    import_module("pipeline.workers.child").run_worker(int(descriptor), lambda: preload(role))
