"""Errors whose message says all that the user needs, so the command line prints them without a traceback."""

import difflib
from collections.abc import Iterable


class PipelineError(Exception):
    """The base of this package's errors. Its message names the cause and, where there is one, the fix."""


class ConfigError(PipelineError, ValueError):
    """A setting, path or file that cannot be used."""


class EnvError(PipelineError):
    """An environment that breaks Gymnasium's rules or this trainer's."""


class WorkerError(PipelineError):
    """A worker or a rank that died or hung. The message holds its traceback or signal."""


class TrainingError(PipelineError):
    """Learning that cannot go on, such as a gradient that is not finite."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return a sentence, with a leading space, that offers the nearest choice. It is empty if none is near."""
    nearest = difflib.get_close_matches(word, list(choices), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""
