"""The packages that the check needs, read from the project's own files."""

import re
import tomllib

from gpucheck import ROOT, TOOLS

# The check is of the node's own builds of these, so they are never gathered or installed.
FROM_THE_NODE = ("torch", "numpy")
# Only `pipeline report` imports these.
_UNUSED = ("jinja2", "plotly")
# The benchmark needs psutil, and ale-py for Pong. Hatchling needs editables to install the checkout in place.
_EXTRAS = ("atari", "bench")
_TOOLS = ("editables", "hypothesis", "pytest", "pytest-timeout", "pytest-xdist")
# Hydra's parser is published only as source. It is pure Python, so a wheel that is built here runs anywhere.
SOURCE_ONLY = ("antlr4-python3-runtime==4.9.*",)


def name_of(requirement: str) -> str:
    """Return the normalised name of the package in a requirement, such as `hydra-core` for `Hydra_Core>=1.3`."""
    name = re.split(r"[^\w.-]", requirement, maxsplit=1)[0]
    return re.sub(r"[-_.]+", "-", name).lower()


def needed() -> list[str]:
    """Return the requirements to install on the node."""
    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text())
    requirements = [*pyproject["project"]["dependencies"], *pyproject["build-system"]["requires"], *_TOOLS]
    for extra in _EXTRAS:
        requirements += pyproject["project"]["optional-dependencies"][extra]
    return [each for each in requirements if name_of(each) not in (*FROM_THE_NODE, *_UNUSED)]


def constraints() -> list[str]:
    """Return the tested pins, and a constraint that makes pip fail before it would download torch."""
    lines = (TOOLS / "constraints.txt").read_text().splitlines()
    pins = [line for line in lines if name_of(line) not in FROM_THE_NODE]
    return [*pins, "torch<0"]
