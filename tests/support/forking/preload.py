"""What each kind of fork server imports before it forks."""

import io
import sys
from contextlib import redirect_stdout
from importlib import import_module

import pipeline


def _preload_worker(role: str) -> None:
    import_module(import_module("pipeline.workers").ROLE_MODULES[role])
    import_module("pipeline.processes.child")
    del sys.modules["pipeline.workers"]  # a worker runs it as __main__


def preload_actor() -> None:
    _preload_worker("actor")
    import_module("numpy.random")


def preload_torch() -> None:
    from tests.support import hydra_cache

    hydra_cache.install()
    _preload_worker("predictor")
    _preload_worker("evaluator")
    _ = pipeline.train, pipeline.load_policy
    for module in ("tensorboard.summary.writer.record_writer", "numpy.ma", "numpy.random"):
        import_module(module)
    # Hydra looks for its plugins and builds its parsers' tables the first time.
    with redirect_stdout(io.StringIO()):
        import_module("pipeline.cli.train").main(["--help"])


PRELOADS = {"actor": preload_actor, "torch": preload_torch}
