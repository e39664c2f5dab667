"""What the pool refuses, in kinds that the HTTP interface can tell apart."""

from pipeline.errors import ConfigError


class OutsidePool(ConfigError):
    """A path that leads out of the pool's folder."""


class NameTaken(ConfigError):
    """An id that another player has."""


class Unreadable(ConfigError):
    """Weights that are missing, damaged or no checkpoint at all."""


class NotReady(ConfigError):
    """The pool is empty, or its run has ended."""
