"""The Hydra plugins that decide which folders of YAML are searched, and read them with `yaml_file`.

Hydra's own reader takes only UTF-8, misses a `# @package` line after a byte order mark, and cannot hide a file.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import DictConfig, ListConfig, OmegaConf

from pipeline.config.hydra.overlay import OVERLAY_PROVIDER, Overlay
from pipeline.config.hydra.stack import SourceStack
from pipeline.config.hydra.tuning import FIRST_INHERITING_VERSION
from pipeline.config.preset_versions import HISTORY_FOLDER, PresetFolder, current_preset_version, preset_folders
from pipeline.config.presets import conf_dir
from pipeline.config.yaml_file import read_yaml
from pipeline.errors import ConfigError

DEFAULT_CONFIG_NAME = "config"
_SCHEME = "pipeline"
_PROVIDER = "pipeline"
# Hydra rebuilds a source from its URL alone, so the URL ends with the hidden files. No `Path` holds two slashes.
_HIDDEN_MARK = "//without="


@dataclass(frozen=True)
class Search:
    """What one composition searches: the user's folders, and the shipped presets of one version."""

    user_folders: Sequence[str]  # paths, or Hydra's URLs
    config_name: str = DEFAULT_CONFIG_NAME
    preset_version: int = field(default_factory=current_preset_version)


@contextmanager
def searching(search: Search) -> Iterator[None]:
    """Apply `search` to any Hydra that is started inside the block."""
    Plugins.instance().register(YamlFolder)
    Plugins.instance().register(Overlay)
    Plugins.instance().register(_SearchPath)
    outer_search = _SearchPath.search
    _SearchPath.search = search
    try:
        yield
    finally:
        _SearchPath.search = outer_search


def is_searching() -> bool:
    return _SearchPath.search is not None


def refuse_missing_folder(config_dir: str) -> None:
    if not Path(config_dir).expanduser().is_dir():
        raise ConfigError(f"--config-dir {config_dir} is not a folder. Give the one that holds env/, callbacks/, ...")


class _SearchPath(SearchPathPlugin):
    """The plugin that puts the presets and the user's folders on Hydra's search path."""

    search: ClassVar[Search | None] = None  # None leaves a caller's own Hydra application alone

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if self.search is None:
            return
        main = next(entry for entry in search_path.get_path() if entry.provider == "main")
        main.path = _url(main.path)
        if main.path == _url(str(conf_dir())):  # --config-path replaces the shipped presets
            user_urls = _user_urls(self.search)
            folders = preset_folders(self.search.preset_version, SourceStack(_PROVIDER, user_urls).has)
            preset_urls = [preset_url(folder) for folder in folders]
            main.path = preset_urls[-1]
            before_main = SearchPathQuery(provider="main")
            if self.search.preset_version >= FIRST_INHERITING_VERSION:
                search_path.prepend(OVERLAY_PROVIDER, Overlay.url_over([*preset_urls, *user_urls]), before_main)
            for url in preset_urls[:-1]:
                search_path.prepend(_PROVIDER, url, before_main)
        for user_folder in self.search.user_folders:
            search_path.append(_PROVIDER, _url(user_folder))


def _user_urls(search: Search) -> list[str]:
    """Return the user's folders, with their primary file's `hydra.searchpath`, which Hydra adds after the plugins."""
    urls = [_url(folder) for folder in search.user_folders]
    if search.config_name == DEFAULT_CONFIG_NAME:
        return urls
    primary = SourceStack(_PROVIDER, urls).load(search.config_name)
    if primary is None or not isinstance(primary.config, DictConfig):
        return urls
    folders = OmegaConf.select(primary.config, "hydra.searchpath")
    if isinstance(folders, ListConfig):
        urls += [_url(str(folder)) for folder in folders]
    return urls


def _url(folder: str) -> str:
    path = folder.removeprefix("file://")
    return path if "://" in path else f"{_SCHEME}://{Path(path).absolute()}"


def preset_url(folder: PresetFolder) -> str:
    url = _url(str(folder.path))
    hidden = sorted(name for name in folder.hidden if (folder.path / name).exists())
    return url + _HIDDEN_MARK + ",".join(hidden) if hidden else url


class YamlFolder(ConfigSource):
    """A folder of YAML files, as a source of configurations for Hydra."""

    def __init__(self, provider: str, path: str) -> None:
        url, _, hidden = path.partition(_HIDDEN_MARK)
        super().__init__(provider, url)
        self._without = hidden.split(",")  # queued submitit jobs hold this attribute by name

    @staticmethod
    def scheme() -> str:
        return _SCHEME

    def load_config(self, config_path: str) -> ConfigResult:
        file = Path(self.path, self._normalize_file_name(config_path))
        text, content = read_yaml(file)
        try:
            # YAML formatters put a --- before the header.
            header = self._get_header_dict(re.sub(r"[\t\xa0]", " ", text.removeprefix("---\n")))
        except ValueError as error:
            raise ConfigError(f"{file}: {error}. Write that line as in: # @package _global_") from None
        return ConfigResult(self.provider, self.full_path(), content, header)

    def available(self) -> bool:
        return self.is_group("")

    def is_group(self, config_path: str) -> bool:
        return config_path != HISTORY_FOLDER and Path(self.path, config_path).is_dir()

    def is_config(self, config_path: str) -> bool:
        name = self._normalize_file_name(config_path)
        return name not in self._without and Path(self.path, name).is_file()

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        names: list[str] = []
        for entry in Path(self.path, config_path).iterdir():
            self._list_add_result(names, str(Path(config_path, entry.name)), entry.name, results_filter)
        return sorted(set(names))
