"""The entry point of a worker process: `python -m pipeline.workers ROLE NUMBER DESCRIPTOR`.

The number is on the command line only so that `ps` shows it.
"""

import sys
from importlib import import_module
from types import ModuleType

from pipeline.imports import gc_frozen

ROLE_MODULES = {
    "actor": "pipeline.actor.actor",
    "predictor": "pipeline.predictor.predictor",
    "evaluator": "pipeline.evaluator",
}


def _import(name: str) -> ModuleType:
    with gc_frozen():
        return import_module(name)


def main(arguments: list[str]) -> None:
    role, _, descriptor = arguments
    # The role is imported before the job comes, so that a predictor loads torch while the main process does.
    _import("pipeline.processes.child").run_worker(int(descriptor), preload=lambda: _import(ROLE_MODULES[role]))


if __name__ == "__main__":
    main(sys.argv[1:])
