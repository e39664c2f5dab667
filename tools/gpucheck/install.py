"""A temporary virtual environment that adds the gathered wheels and this checkout to the node's own packages."""

import json
import os
import sys
import sysconfig
import venv
from pathlib import Path

from gpucheck import ROOT, StepError, requirements
from gpucheck.commands import CommandRunner

_LIST_VERSIONS = """
import importlib.metadata, json, pathlib, sys
versions = {name: importlib.metadata.version(name) for name in sys.argv[1:]}
pathlib.Path("versions.json").write_text(json.dumps(versions))
"""


def python_of(environment: Path) -> Path:
    return environment / "bin" / "python"


def create_environment(environment: Path) -> None:
    """Create a virtual environment that imports its own packages first, and then all that this interpreter can."""
    # `system_site_packages` would not do: it sees the base interpreter's packages, and torch is often in a venv.
    venv.create(environment, symlinks=True)
    site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(environment)}))
    folders = [str(Path(entry).resolve()) for entry in sys.path if Path(entry).is_dir()]
    lines = [f"import site; site.addsitedir({folder!r})\n" for folder in folders]
    (site_packages / "node.pth").write_text("".join(lines))


def install(runner: CommandRunner, environment: Path, wheels: Path, pip_wheel: str) -> str:
    """Build the environment without a network, and return the versions of its packages."""
    create_environment(environment)
    python = python_of(environment)
    # The node's settings for pip could name an index, constraints, or another place to install into.
    no_settings = {"PIP_CONFIG_FILE": os.devnull}
    pip_install: list[str | Path] = [python, wheels / pip_wheel / "pip", "--isolated", "install"]
    pip_install += ["--no-index", "--no-cache-dir", "--no-compile", "--no-warn-conflicts", "--quiet"]

    needed = requirements.needed()
    # pip uninstalls nothing outside its virtual environment, so --upgrade leaves the node's packages as they are.
    if runner.run([*pip_install, "--upgrade", "--find-links", wheels, *needed], no_settings) != 0:
        raise StepError("pip could not install the wheels. If the project's dependencies changed, prepare them again.")
    checkout: list[str | Path] = ["--no-deps", "--no-build-isolation", "--ignore-installed", "--editable", ROOT]
    runner.check([*pip_install, *checkout], no_settings)

    names = ["rl-pipeline", *sorted([*requirements.FROM_THE_NODE, *map(requirements.name_of, needed)])]
    (runner.folder / "list_versions.py").write_text(_LIST_VERSIONS)
    runner.check([python, "list_versions.py", *names])
    versions = json.loads((runner.folder / "versions.json").read_text())
    return ", ".join(f"{name} {version}" for name, version in versions.items()) + "."
