"""Checking the setting that every shipped core has."""

from collections.abc import Sequence

from pipeline.config.arguments import whole_number
from pipeline.errors import ConfigError


def layer_widths(widths: Sequence[int], multiple_of: int = 1) -> list[int]:
    """Return `model.memory.widths` as a list, or raise `ConfigError`."""
    if not isinstance(widths, list | tuple) or not widths:
        raise ConfigError(f"model.memory.widths={widths} is not allowed. Give one width per layer, as in [256].")
    checked = [whole_number("model.memory.widths", width, least=1) for width in widths]
    if any(width % multiple_of for width in checked):
        raise ConfigError(
            f"model.memory.widths={checked} is not allowed with this core. Use multiples of {multiple_of}, as in [256]."
        )
    return checked
