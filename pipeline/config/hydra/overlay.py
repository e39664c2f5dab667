"""The source that Hydra searches first, for the files that depend on more than one folder."""

import json
from collections.abc import Sequence

from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import DictConfig, OmegaConf

from pipeline.config.hydra.stack import SourceStack
from pipeline.config.hydra.tuning import inherited_tuning

OVERLAY_PROVIDER = "pipeline-overlay"
_INHERITED = "+inherited"  # after a tuning file's name, this names the values that it inherits


class Overlay(ConfigSource):
    """A source that serves the tuning files that inherit values, and the files that several folders have.

    Queued submitit jobs hold this class by name.
    """

    def __init__(self, provider: str, path: str) -> None:
        super().__init__(provider, path)
        self._stack = SourceStack(provider, json.loads(self.path))

    @staticmethod
    def scheme() -> str:
        return OVERLAY_PROVIDER

    @classmethod
    def url_over(cls, urls: Sequence[str]) -> str:
        """Return the URL of an overlay over other sources. Hydra rebuilds a source from its URL alone."""
        return f"{cls.scheme()}://{json.dumps(urls, ensure_ascii=False)}"

    def is_config(self, config_path: str) -> bool:
        return self._stack.has_several(config_path) or self._inherits(config_path.removesuffix(_INHERITED))

    def load_config(self, config_path: str) -> ConfigResult:
        if config_path.endswith(_INHERITED):
            return self._result(inherited_tuning(self._stack, config_path.removesuffix(_INHERITED)))
        own = self._stack.load(config_path) or self._result({})
        if self._inherits(config_path) and isinstance(own.config, DictConfig):
            own.config.defaults = [f"/{config_path}{_INHERITED}@_here_", *own.config.get("defaults", [])]
        return own

    def available(self) -> bool:
        return True

    def is_group(self, config_path: str) -> bool:
        return False

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        return []

    def _inherits(self, config_path: str) -> bool:
        return bool(inherited_tuning(self._stack, config_path))

    def _result(self, content: dict) -> ConfigResult:
        return ConfigResult(self.provider, self.full_path(), OmegaConf.create(content), {"package": None})
