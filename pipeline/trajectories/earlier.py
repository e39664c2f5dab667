"""Naming recorded episodes, and finding by those names what was recorded before a restart or a resume."""

import re
import secrets
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

_ENDINGS = r"_step\d+\.pkl|\.tsv|\.calls\.pkl|\.json"


class EarlierEpisode(NamedTuple):
    """The files of an episode that was recorded before this process started."""

    number: int
    ep_id: str
    files: list[Path]  # the header last, as they were written


def episode_id(index: int, number: int) -> str:
    return f"env{index}_ep{number:06d}_{secrets.token_hex(3)}"


def earlier_episodes(folders: Iterable[Path], index: int) -> list[EarlierEpisode]:
    """Return the recorded episodes of environment `index`, oldest first.

    An episode that a kill cut short has no header, and may have a partial file.
    """
    name = re.compile(rf"\.?(env{index}_ep(\d+)_[0-9a-f]{{6}})(?:{_ENDINGS})(?:\.\d+\.partial)?")
    found: defaultdict[tuple[int, str], list[Path]] = defaultdict(list)
    for folder in folders:
        for path in folder.glob(f"*env{index}_ep*"):
            match = name.fullmatch(path.name)
            if match:
                ep_id, number = match.groups()
                found[int(number), ep_id].append(path)
    return [
        EarlierEpisode(number, ep_id, sorted(files, key=lambda path: path.suffix == ".json"))
        for (number, ep_id), files in sorted(found.items())
    ]
