"""Where log records go during a run: the console and the folder's train.log."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_FORMAT = logging.Formatter("[%(asctime)s] %(message)s", "%Y-%m-%d %H:%M:%S")


class ConsoleHandler(logging.Handler):
    """Writes to the console. It looks the stream up each time, since the live display and notebooks replace it."""

    def __init__(self) -> None:
        super().__init__()
        self.setFormatter(_FORMAT)

    def emit(self, record: logging.LogRecord) -> None:
        if getattr(record, "file_only", False):
            return
        # A closed terminal or pipe must not cost the run its checkpoint.
        with suppress(OSError):
            print(
                self.format(record).encode(errors="backslashreplace").decode(),
                file=sys.stderr if record.levelno >= logging.WARNING else sys.stdout,
                flush=True,
            )


class _FileHandler(logging.FileHandler):
    """A handler that loses records quietly on a full disk. The console still has them."""

    def handleError(self, record: logging.LogRecord) -> None:
        if not isinstance(sys.exception(), OSError):
            super().handleError(record)

    def close(self) -> None:
        with suppress(OSError):
            super().close()


@contextmanager
def logging_to_console() -> Iterator[None]:
    """Show the run's log on the console, unless the program has set logging up itself."""
    root = logging.getLogger()
    ours = logging.getLogger("pipeline")
    with ExitStack() as stack:
        if not root.handlers:
            console = ConsoleHandler()
            root.addHandler(console)
            stack.callback(root.removeHandler, console)
        if ours.level == logging.NOTSET and not ours.isEnabledFor(logging.INFO):
            ours.setLevel(logging.INFO)
            stack.callback(ours.setLevel, logging.NOTSET)
        yield


@contextmanager
def logging_to(path: Path) -> Iterator[None]:
    # With the delay, a start that says nothing leaves no trace. A folder's name need not be UTF-8.
    file = _FileHandler(path, encoding="utf-8", errors="backslashreplace", delay=True)
    file.setFormatter(_FORMAT)
    file.addFilter(lambda record: not getattr(record, "console_only", False))
    logging.getLogger().addHandler(file)
    try:
        yield
    finally:
        logging.getLogger().removeHandler(file)
        file.close()
