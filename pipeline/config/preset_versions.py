"""The history of the presets, which keeps old runs resumable and users' own files in force after an upgrade.

The history is data in conf/_versions/:

    added.txt       the presets that were added after the first release
    N/GROUP/*.yaml  each file as it was in preset version N, if version N + 1 changed or removed it
    N/absent.txt    the files that version N + 1 added, and that runs of version N must not see
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from pipeline.config.presets import conf_dir, with_tuning

HISTORY_FOLDER = "_versions"


class PresetFolder(NamedTuple):
    """A folder of shipped presets, and the files in it that must be ignored."""

    path: Path
    hidden: frozenset[str]


def current_preset_version() -> int:
    """Return the preset version of a new run, which is one above the highest version in the history."""
    return max(_old_versions(), default=0) + 1


def preset_folders(version: int, user_has: Callable[[str], bool]) -> list[PresetFolder]:
    """Return the folders that hold a version's presets, in the order of look-up. The last is conf/ itself.

    `user_has` says whether the user's own folders hold a file, such as `model/gru.yaml`. The user may have chosen
    that name before a preset took it, so the user's file replaces an added one, and a replaced preset loses its tuning.
    """
    hidden = with_tuning({name for name in added_files() if user_has(name)})
    folders = []
    for old_version, path in _old_versions().items():
        if old_version >= version:
            folders.append(PresetFolder(path, frozenset(hidden)))
            hidden |= _read_names(path / "absent.txt")
    return [*folders, PresetFolder(conf_dir(), frozenset(hidden))]


def added_files() -> set[str]:
    """Return the names that the first release did not use: those of later presets and of later tuning files."""
    names = with_tuning(_read_names(conf_dir() / HISTORY_FOLDER / "added.txt"))
    for path in _old_versions().values():
        names |= _read_names(path / "absent.txt")
    return names


def _old_versions() -> dict[int, Path]:
    """Return the folder of each earlier version, the oldest first."""
    folders = {int(path.name): path for path in conf_dir().glob(f"{HISTORY_FOLDER}/*") if path.name.isdecimal()}
    return dict(sorted(folders.items()))


def _read_names(path: Path) -> set[str]:
    """Return the lines of a list of files, without comments. A missing list is empty."""
    if not path.exists():
        return set()
    lines = (line.partition("#")[0].strip() for line in path.read_text("utf-8").splitlines())
    return {line for line in lines if line}
