"""Hydra plugins through which folders of YAML are read by `yaml_file`.

Hydra's own reader takes only UTF-8, and misses a `# @package` line that follows a byte order mark.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar

from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.plugins.search_path_plugin import SearchPathPlugin

from pipeline.config.yaml_file import parse_yaml, read_text
from pipeline.errors import ConfigError

_SCHEME = _PROVIDER = "pipeline"


@contextmanager
def reading(folders: Sequence[str]) -> Iterator[None]:
    """For the Hydra that is started inside: its main folder, and then `folders`, which are paths or Hydra's URLs."""
    Plugins.instance().register(_Folder)
    Plugins.instance().register(_SearchPath)
    outer, _SearchPath.folders = _SearchPath.folders, folders
    try:
        yield
    finally:
        _SearchPath.folders = outer


def refuse_missing_folder(config_dir: str) -> None:
    if not Path(config_dir).expanduser().is_dir():
        raise ConfigError(f"--config-dir {config_dir} is not a folder. Give the one that holds env/, callbacks/, ...")


class _SearchPath(SearchPathPlugin):
    folders: ClassVar[Sequence[str] | None] = None  # None leaves a caller's own Hydra application alone

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if self.folders is None:
            return
        main = next(str(entry.path) for entry in search_path.get_path() if entry.provider == "main")
        search_path.prepend(f"{_PROVIDER} main", _url(main), SearchPathQuery(provider="main"))
        for folder in self.folders:
            search_path.append(_PROVIDER, _url(folder))


def _url(folder: str) -> str:
    path = folder.removeprefix("file://")
    return path if "://" in path else f"{_SCHEME}://{Path(path).absolute()}"


class _Folder(ConfigSource):
    @staticmethod
    def scheme() -> str:
        return _SCHEME

    def load_config(self, config_path: str) -> ConfigResult:
        file = Path(self.path, self._normalize_file_name(config_path))
        text = read_text(file)
        try:
            header = self._get_header_dict(text.removeprefix("---\n"))  # which formatters put first
        except ValueError as error:
            raise ConfigError(f"{file}: {error}. Write that line as in: # @package _global_") from None
        return ConfigResult(self.provider, self.full_path(), parse_yaml(text, file), header)

    def available(self) -> bool:
        return self.is_group("")

    def is_group(self, config_path: str) -> bool:
        return Path(self.path, config_path).is_dir()

    def is_config(self, config_path: str) -> bool:
        return Path(self.path, self._normalize_file_name(config_path)).is_file()

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        names: list[str] = []
        for entry in Path(self.path, config_path).iterdir():
            self._list_add_result(names, str(Path(config_path, entry.name)), entry.name, results_filter)
        return sorted(set(names))
