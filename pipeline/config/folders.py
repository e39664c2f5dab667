"""Hydra plugins through which folders of YAML are read by `yaml_file`.

Hydra's own reader takes only UTF-8, and misses a `# @package` line that follows a byte order mark.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.plugins.search_path_plugin import SearchPathPlugin

from pipeline.config.editions import ADDED
from pipeline.config.yaml_file import read_yaml
from pipeline.errors import ConfigError

_SCHEME = _PROVIDER = "pipeline"
_WITHOUT = "//without="  # ends a URL, since that is all that a launcher's process is told. No `Path` holds two slashes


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
        urls = [_url(folder) for folder in self.folders]
        main = next(entry for entry in search_path.get_path() if entry.provider == "main")
        main.path = _url(main.path)
        if main.path.startswith(f"{_SCHEME}://") and (names := _giving_way_to(urls)):
            main.path += _WITHOUT + ",".join(names)
        for url in urls:
            search_path.append(_PROVIDER, url)


def _giving_way_to(urls: Sequence[str]) -> list[str]:
    """The newer presets whose names were free when users chose theirs. One that gives way takes its tuning along."""
    kinds: list[Any] = Plugins.instance().discover(ConfigSource)
    sources = [kind(_PROVIDER, url) for url in urls for kind in kinds if url.startswith(f"{kind.scheme()}://")]
    own = [name for name in ADDED if any(source.is_config(name) for source in sources)]
    envs = [Path(name).stem for name in own if name.startswith("env/")]
    tuning = [name for name in ADDED if name.startswith("tuned_") and Path(name).stem.rpartition("_")[0] in envs]
    return own + tuning


def _url(folder: str) -> str:
    path = folder.removeprefix("file://")
    return path if "://" in path else f"{_SCHEME}://{Path(path).absolute()}"


class _Folder(ConfigSource):
    def __init__(self, provider: str, path: str) -> None:
        url, _, names = path.partition(_WITHOUT)
        super().__init__(provider, url)
        self._without = names.split(",")

    @staticmethod
    def scheme() -> str:
        return _SCHEME

    def load_config(self, config_path: str) -> ConfigResult:
        file = Path(self.path, self._normalize_file_name(config_path))
        text, content = read_yaml(file)
        try:
            # Formatters put the --- first.
            header = self._get_header_dict(re.sub(r"[\t\xa0]", " ", text.removeprefix("---\n")))
        except ValueError as error:
            raise ConfigError(f"{file}: {error}. Write that line as in: # @package _global_") from None
        return ConfigResult(self.provider, self.full_path(), content, header)

    def available(self) -> bool:
        return self.is_group("")

    def is_group(self, config_path: str) -> bool:
        return Path(self.path, config_path).is_dir()

    def is_config(self, config_path: str) -> bool:
        name = self._normalize_file_name(config_path)
        return name not in self._without and Path(self.path, name).is_file()

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        names: list[str] = []
        for entry in Path(self.path, config_path).iterdir():
            self._list_add_result(names, str(Path(config_path, entry.name)), entry.name, results_filter)
        return sorted(set(names))
