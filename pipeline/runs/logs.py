"""Where log records go during a run: the console and the folder's train.log."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_FORMAT = logging.Formatter("[%(asctime)s] %(message)s", "%Y-%m-%d %H:%M:%S")


class ConsoleHandler(logging.Handler):
    """Looks its stream up for each record, since the live display and notebooks replace the streams."""

    def __init__(self) -> None:
        super().__init__()
        self.setFormatter(_FORMAT)

    def emit(self, record: logging.LogRecord) -> None:
        if getattr(record, "file_only", False):
            return
        # A closed terminal or pipe must not cost the run its checkpoint.
        with suppress(OSError):
            print(
                self.format(record),
                file=sys.stderr if record.levelno >= logging.WARNING else sys.stdout,
                flush=True,
            )


@contextmanager
def logging_to(path: Path) -> Iterator[None]:
    """A program that has set logging up keeps its own console output."""
    root, ours = logging.getLogger(), logging.getLogger("pipeline")
    file = logging.FileHandler(path, encoding="utf-8")
    file.setFormatter(_FORMAT)
    with ExitStack() as stack:
        stack.callback(file.close)
        for handler in [file] if root.handlers else [file, ConsoleHandler()]:
            root.addHandler(handler)
            stack.callback(root.removeHandler, handler)
        if ours.level == logging.NOTSET and not ours.isEnabledFor(logging.INFO):
            ours.setLevel(logging.INFO)
            stack.callback(ours.setLevel, logging.NOTSET)
        yield
