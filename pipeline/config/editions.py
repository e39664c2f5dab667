"""The presets of earlier releases, so that retuning them does not change a run that is under way.

A release that changes conf/env, conf/model, conf/algo or conf/tuned_* first copies them into presets_N.yaml, where N
is the edition that it replaces, and raises EDITION.
"""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml

EDITION = 2
_GROUPS = ("env", "model", "algo", "tuned_model", "tuned_algo")


@contextmanager
def conf_of_edition(conf: Path, edition: int) -> Iterator[Path]:
    """`conf`, or a copy of it with an earlier edition's presets in place of its own."""
    if edition >= EDITION:
        yield conf
        return
    earlier = yaml.safe_load(Path(__file__).with_name(f"presets_{edition}.yaml").read_bytes())
    with tempfile.TemporaryDirectory(prefix="pipeline-conf-") as scratch:
        copy = Path(scratch)
        # A file that someone has added to a checkout stays, but tuning that came later must not apply.
        for file in conf.rglob("*.yaml"):
            name = file.relative_to(conf)
            if not (name.parts[0].startswith("tuned_") and name.stem.rpartition("_")[0] in earlier["env"]):
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy / name)
        for group in _GROUPS:
            (copy / group).mkdir(exist_ok=True)
            header = "# @package _global_\n" if group == "env" else ""
            for option, content in earlier[group].items():
                (copy / group / f"{option}.yaml").write_text(header + yaml.safe_dump(content, sort_keys=False))
        yield copy
