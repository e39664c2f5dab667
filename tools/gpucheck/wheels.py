"""The folder of wheels: gathering it on a machine with a network, and checking that it suits the node."""

import json
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

from gpucheck import SetupError, requirements

LIMIT_MIB = 50
MANIFEST = "manifest.json"
PLATFORM = re.compile(r"manylinux_2_(?P<glibc_minor>\d+)_(?P<processor>\w+)")
OLDEST_GLIBC_MINOR = 5
_OLD_TAGS = {5: "manylinux1", 12: "manylinux2010", 17: "manylinux2014"}


@dataclass(frozen=True)
class Target:
    """The kind of node that wheels are for."""

    python: str  # such as 3.12
    processor: str  # such as x86_64
    glibc_minor: int  # 28 for glibc 2.28

    def platform_tags(self) -> list[str]:
        """Return every tag that the node accepts, newest first. pip matches only the tags that it is given."""
        tags = []
        for minor in range(self.glibc_minor, OLDEST_GLIBC_MINOR - 1, -1):
            tags.append(f"manylinux_2_{minor}_{self.processor}")
            if minor in _OLD_TAGS:
                tags.append(f"{_OLD_TAGS[minor]}_{self.processor}")
        return tags

    def can_run(self, wheels: "Target") -> bool:
        same_kind = self.python == wheels.python and self.processor == wheels.processor
        return same_kind and self.glibc_minor >= wheels.glibc_minor

    def prepare_command(self) -> str:
        return f"tools/gpu-check --prepare --python-version {self.python} --platform {self.platform_tags()[0]}"

    def __str__(self) -> str:
        return f"Python {self.python} on {self.processor} with glibc 2.{self.glibc_minor}"


@dataclass(frozen=True)
class Manifest:
    """The record of what `gather` put in a folder."""

    target: Target
    files: list[str]

    @classmethod
    def read(cls, folder: Path) -> "Manifest | None":
        """Return the folder's manifest, or None if it is missing or damaged."""
        try:
            fields = json.loads((folder / MANIFEST).read_text())
            return cls(Target(**fields["target"]), fields["files"])
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def write(self, folder: Path) -> None:
        (folder / MANIFEST).write_text(json.dumps(asdict(self), indent=2) + "\n")


def this_machine() -> Target:
    library, version = platform.libc_ver()
    if library != "glibc":
        raise SetupError("tools/gpu-check needs Linux with glibc.")
    return Target(
        python=f"{sys.version_info.major}.{sys.version_info.minor}",
        processor=platform.machine(),
        glibc_minor=int(version.split(".")[1]),
    )


def gather(folder: Path, target: Target) -> float:
    """Download the wheels for `target` into `folder`, and return their size in MiB."""
    with tempfile.TemporaryDirectory(prefix="pipeline-wheels-") as scratch:
        return store(_download(Path(scratch), target), folder, target)


def store(downloaded: list[Path], folder: Path, target: Target) -> float:
    """Replace the wheels that `folder` was given earlier, and return the size of the new ones in MiB."""
    # pip downloads numpy as a dependency of other packages.
    wheels = [wheel for wheel in downloaded if _package_of(wheel) not in requirements.FROM_THE_NODE]
    total_mib = sum(map(_size_mib, wheels))
    if total_mib >= LIMIT_MIB:
        largest = sorted(wheels, key=_size_mib, reverse=True)[:3]
        sizes = ", ".join(f"{_package_of(wheel)} ({_size_mib(wheel):.1f} MiB)" for wheel in largest)
        raise SetupError(f"The wheels take {total_mib:.1f} MiB, and must be under {LIMIT_MIB}. The largest: {sizes}.")

    folder.mkdir(parents=True, exist_ok=True)
    earlier = Manifest.read(folder)
    if earlier is not None:
        for wheel in folder.glob("*.whl"):
            if wheel.name in earlier.files:
                wheel.unlink()
    for wheel in wheels:
        shutil.copy(wheel, folder)
    Manifest(target, sorted(wheel.name for wheel in wheels)).write(folder)
    return total_mib


def verify(folder: Path, node: Target) -> Manifest:
    """Return the folder's manifest, or raise SetupError unless it has all its wheels and they suit `node`."""
    remedy = f"On a machine with a network, run `{node.prepare_command()}`, and copy the folder here."
    manifest = Manifest.read(folder)
    if manifest is None:
        raise SetupError(f"{folder} holds no prepared wheels. {remedy}")
    if not node.can_run(manifest.target):
        raise SetupError(f"The wheels in {folder} are for {manifest.target}, but this is {node}. {remedy}")
    missing = [name for name in manifest.files if not (folder / name).is_file()]
    if missing:
        raise SetupError(f"{folder} lacks {', '.join(missing)}. {remedy}")
    return manifest


def _download(scratch: Path, target: Target) -> list[Path]:
    constraints = scratch / "constraints.txt"
    constraints.write_text("\n".join(requirements.constraints()))
    built = scratch / "built"
    _pip(["wheel", "--no-deps", f"--wheel-dir={built}", *requirements.SOURCE_ONLY], target)

    downloads = scratch / "downloads"
    options = [
        f"--dest={downloads}",
        f"--find-links={built}",
        f"--constraint={constraints}",
        "--only-binary=:all:",
        "--implementation=cp",
        f"--python-version={target.python}",
        *(f"--platform={tag}" for tag in target.platform_tags()),
    ]
    # pip itself is gathered, because an environment that uv made has none.
    _pip(["download", *options, "pip", *requirements.needed()], target)
    return sorted(downloads.glob("*.whl"))


def _pip(arguments: list[str], target: Target) -> None:
    command = [sys.executable, "-m", "pip", *arguments]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    if done.returncode != 0:
        raise SetupError(f"{done.stdout[-2000:]}\npip could not gather the wheels for {target}. Its output is above.")


def _package_of(wheel: Path) -> str:
    return requirements.name_of(wheel.name.partition("-")[0])


def _size_mib(path: Path) -> float:
    return path.stat().st_size / 2**20
