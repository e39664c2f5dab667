"""The check behind tools/gpu-check.

It starts on a node where nothing is installed yet, so it imports only the standard library. The exceptions are
`pictures` and `pytest_plugin`, which run inside the virtual environment that the check builds.
"""

from pathlib import Path

TOOLS = Path(__file__).resolve().parents[1]
ROOT = TOOLS.parent


class SetupError(Exception):
    """The check cannot be prepared or cannot start. The message says what to do."""


class StepError(Exception):
    """One step of the check failed."""
