"""What a worker takes over from the main process, so that a user's code behaves there as it would in the script."""

import logging
import os
import re
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self


class _Filter(NamedTuple):
    """An entry of `warnings.filters`. Its category is only named, since importing it might bring torch in."""

    action: str
    message: re.Pattern | str | None
    category: str
    module: re.Pattern | str | None
    line: int


class _NamedCategory(type):
    """The type of a stand-in for a category of warnings, which matches the real one and its subclasses by name."""

    def __subclasscheck__(cls, category: type) -> bool:
        return any(_full_name(base) == cls.__name__ for base in category.__mro__)


def _full_name(category: type) -> str:
    return f"{category.__module__}.{category.__qualname__}"


@dataclass(frozen=True, kw_only=True)
class Surroundings:
    """They are captured once for a run, so a worker that is restarted gets the same as the first."""

    argv: list[str]
    search_path: list[str]
    working_folder: Path
    python_path: str | None  # the user's own PYTHONPATH, for simulators that the worker starts
    log_level: int
    warning_filters: list[_Filter]

    @classmethod
    def capture(cls) -> Self:
        return cls(
            argv=list(sys.argv),
            search_path=[str(Path(entry).absolute()) for entry in sys.path],
            working_folder=Path.cwd(),
            python_path=os.environ.get("PYTHONPATH"),
            log_level=logging.getLogger().getEffectiveLevel(),
            warning_filters=[
                _Filter(action, message, _full_name(category), module, line)
                for action, message, categories, module, line in warnings.filters
                for category in (categories if isinstance(categories, tuple) else (categories,))
            ],
        )

    def adopt(self) -> None:
        """Take them over in a worker, which was started with the search path and in the working folder."""
        sys.argv = self.argv
        del os.environ["PYTHONPATH"]
        if self.python_path is not None:
            os.environ["PYTHONPATH"] = self.python_path

    def adopt_warning_filters(self) -> None:
        """Put them before the worker's own. Call it after the worker's imports, which are not the user's concern."""
        filters: Any = warnings.filters
        own = list(filters)
        warnings.resetwarnings()  # which also makes Python forget the warnings that it has seen
        filters += [
            (each.action, each.message, _NamedCategory(each.category, (Warning,), {}), each.module, each.line)
            for each in self.warning_filters
        ]
        filters += own
