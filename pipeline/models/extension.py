"""Finding the modules that a configuration has named, and what they say of themselves."""

from collections.abc import Iterable
from typing import Any

from torch import nn


class HoldsExtensions:
    """A part of a model that holds a user's encoder, core or heads."""

    def held(self) -> Iterable[nn.Module]:
        raise NotImplementedError


def declared(module: nn.Module, name: str) -> Any:
    """Return an attribute of the module's own class, or None. What is true of a class need not be of its subclass."""
    return vars(type(module)).get(name)
