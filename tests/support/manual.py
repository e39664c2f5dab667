"""Reading the manual's code blocks, so that tests can follow a page as a reader would."""

import re
import shlex
from pathlib import Path

from tests.support.running import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
_FILE_NAME = re.compile(r"^# (\S+\.(?:yaml|py))$", re.MULTILINE)


def pages(*names):
    return [ROOT / f"docs/{name}.md" for name in names]


def blocks(paths, *languages):
    found = (block for path in paths for block in CODE_BLOCK.findall(path.read_text()))
    return [code for language, code in found if language in languages]


def files(paths):
    """The Python and YAML blocks that name their file in a comment, by that name."""
    return {name[1]: code for code in blocks(paths, "python", "yaml") if (name := _FILE_NAME.search(code))}


def save_files(paths, folder=Path()):
    for name, code in files(paths).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(code)


def commands(paths):
    """The words of each shell command."""
    lines = (line for code in blocks(paths, "sh") for line in code.replace("\\\n", "").splitlines())
    return [words for line in lines if (words := shlex.split(line, comments=True))]
