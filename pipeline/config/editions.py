"""How the presets differ from those of edition 1, so that a run that began with those goes on with them."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pipeline.config.yaml_file import read_text

EDITION = 2
ADDED = (
    "env/envpool.yaml",
    "env/envpool_atari.yaml",
    "tuned_model/atari_feedforward.yaml",
    "tuned_model/envpool_atari_feedforward.yaml",
    "tuned_algo/envpool_atari_a3c.yaml",
    "tuned_algo/envpool_atari_appo.yaml",
    "tuned_algo/envpool_atari_impala.yaml",
)
RETUNED = [("tuned_algo/atari_appo.yaml", "epochs: 1", "epochs: 2")]  # a file, its line now, and that line before


@contextmanager
def conf_of_edition(conf: Path, edition: int) -> Iterator[Path]:
    """`conf`, or a copy without the changes since that edition. What a user has added or edited there stays."""
    if edition >= EDITION:
        yield conf
        return

    def added(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if Path(folder, name).relative_to(conf).as_posix() in ADDED]

    with tempfile.TemporaryDirectory(prefix="pipeline-conf-") as scratch:
        copy = Path(scratch, "conf")
        shutil.copytree(conf, copy, ignore=added, copy_function=shutil.copyfile, ignore_dangling_symlinks=True)
        for name, now, before in RETUNED:
            if (file := copy / name).exists():
                file.write_text(re.sub(rf"(?m)^{re.escape(now)}(?!\S)", before, read_text(file)), "utf-8")
        yield copy
