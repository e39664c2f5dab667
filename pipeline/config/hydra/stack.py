"""Looking a file up in several of Hydra's sources, as Hydra does: the first source that has it wins."""

import functools
import logging
from collections.abc import Sequence
from pathlib import Path

from hydra._internal.sources_registry import SourcesRegistry
from hydra.plugins.config_source import ConfigResult, ConfigSource

log = logging.getLogger(__name__)


class SourceStack:
    """The sources at some URLs, in the order of look-up. Hydra itself reports a URL of an unknown scheme."""

    def __init__(self, provider: str, urls: Sequence[str]) -> None:
        types = SourcesRegistry.instance().types
        schemes = [url.partition("://")[0] for url in urls]
        self._sources: list[ConfigSource] = [
            types[scheme](provider, url) for scheme, url in zip(schemes, urls, strict=True) if scheme in types
        ]

    def has(self, name: str) -> bool:
        return any(source.is_config(name) for source in self._sources)

    def has_several(self, name: str) -> bool:
        return len(self._holders(name)) > 1

    def load(self, name: str) -> ConfigResult | None:
        """Return a file such as `env/pendulum`, or None if no source has it. Warn of any other that it hides."""
        holders = self._holders(name)
        if not holders:
            return None
        option = name.removesuffix(".yaml")
        used, *ignored = (Path(source.path, f"{option}.yaml") for source in holders)
        for path in ignored:
            if not _are_copies(used, path):
                _warn_once(f"{path} is ignored, and {used} is used. {_how_to_select(option)}")
        return holders[0].load_config(name)

    def _holders(self, name: str) -> list[ConfigSource]:
        return [source for source in self._sources if source.is_config(name)]


def _are_copies(first: Path, second: Path) -> bool:
    try:
        return first.read_bytes() == second.read_bytes()
    except OSError:  # a file in a package has no path of its own
        return first == second


def _how_to_select(name: str) -> str:
    group, _, option = name.rpartition("/")
    if group.startswith("tuned_"):
        return "To use its values, put them in a preset of your own that inherits from the shipped one."
    selection = f"{group}=my_{option}" if group else f"--config-name my_{option}"
    return f"To use it, rename it to my_{option}.yaml, and select it with {selection}."


@functools.cache
def _warn_once(message: str) -> None:
    """Log a warning, unless this process already has. Hydra composes the settings many times for one command."""
    log.warning(message)
