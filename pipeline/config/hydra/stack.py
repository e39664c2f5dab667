"""Looking a file up in several of Hydra's sources, as Hydra does: the first source that has it wins."""

from collections.abc import Sequence

from hydra._internal.sources_registry import SourcesRegistry
from hydra.plugins.config_source import ConfigResult, ConfigSource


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

    def load(self, name: str) -> ConfigResult | None:
        """Return a file such as `env/pendulum`, or None if no source has it."""
        holders = [source for source in self._sources if source.is_config(name)]
        if not holders:
            return None
        return holders[0].load_config(name)
