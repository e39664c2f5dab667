"""Offering the schema and the presets to a Hydra application of the user's."""

from typing import Any

from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import OmegaConf

import pipeline.config.hydra.settings  # noqa: F401 (it stores the schema's defaults)
from pipeline.config.hydra.overlay import OVERLAY_PROVIDER, Overlay
from pipeline.config.hydra.sources import DEFAULT_CONFIG_NAME, YamlFolder, is_searching, preset_url
from pipeline.config.hydra.stack import SourceStack
from pipeline.config.preset_versions import PresetFolder
from pipeline.config.presets import conf_dir, with_tuning
from pipeline.config.yaml_file import read_yaml

_NAME = "pipeline"  # in the user's defaults list
_PRIMARY = f"{DEFAULT_CONFIG_NAME}.yaml"


def register_presets() -> None:
    """Let the Hydra applications of this process name `pipeline` in a defaults list, and choose from its presets.

    Call it before the function that `@hydra.main` decorates, or before `hydra.initialize`.
    """
    primary: Any = OmegaConf.to_container(read_yaml(conf_dir() / _PRIMARY)[1])
    # The application keeps its own folders, logging and help.
    defaults = [entry for entry in primary["defaults"] if "hydra/" not in str(entry)]
    ConfigStore.instance().store(_NAME, {"defaults": defaults}, provider=_NAME)
    for plugin in (YamlFolder, Overlay, _PresetsLast):
        Plugins.instance().register(plugin)


class _PresetsLast(SearchPathPlugin):
    """Puts the presets after the application's own folder, whose files replace those of the same name."""

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if is_searching():  # `pipeline.train` is composing, and has the presets already
            return
        paths = [entry.path for entry in search_path.get_path() if entry.provider == "main"]
        own_urls = [path if "://" in path else f"file://{path}" for path in paths]
        own = SourceStack(_NAME, own_urls)
        files = {str(path.relative_to(conf_dir())) for path in conf_dir().glob("*/*.yaml")}
        replaced = {name for name in files if own.has(name)}
        presets = preset_url(PresetFolder(conf_dir(), frozenset({_PRIMARY, *with_tuning(replaced)})))
        search_path.prepend(OVERLAY_PROVIDER, Overlay.url_over([*own_urls, presets]), SearchPathQuery(provider="main"))
        search_path.append(_NAME, presets)
