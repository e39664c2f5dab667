"""The formats of a report, and which existing files one may replace."""

import os
import re
from pathlib import Path

from pipeline.errors import ConfigError
from pipeline.imports import require_extra

FIGURES = ("pdf", "png", "svg")
PANELS = ("curves", "iqm", "profile", "population")
CREATOR = "pipeline report"  # in a figure's metadata
LATEX_FIRST_LINE = f"% Written by {CREATOR}."
CSV_COLUMNS = ("method", "task", "role", "statistic", "runs", "value", "low", "high")

# How each of our files is recognised. A paper's PDF may hold our figure's metadata, but its own comes later.
_OURS = {
    "pdf": rf"%PDF.*/Creator \({CREATOR}\)(?!.*/Creator)",
    "png": rf".{{0,200}}Software\x00{CREATOR}",
    "svg": rf".{{0,2000}}<dc:title>{CREATOR}</dc:title>",
    "csv": ",".join(CSV_COLUMNS),
    "tex": re.escape(LATEX_FIRST_LINE),
}
_CHOICE = "Give a name that ends in .html, .pdf, .png, .svg, .csv or .tex."


def format_of(out: Path) -> str:
    """Return the format that a file's name asks for. Raise if writing it would replace something of the user's."""
    if os.path.isdir(out):  # noqa: PTH112 (Path.is_dir raises without permission)
        raise ConfigError(f"--out {out} is a folder. Give a file, such as {out / 'report.html'}.")
    suffix = out.suffix.lower().removeprefix(".")
    if suffix in ("html", "htm"):
        return "html"
    if suffix not in _OURS:
        if os.path.lexists(out):
            raise ConfigError(f"--out {out} exists, and is not a page, a figure or a table. {_CHOICE}")
        if suffix:
            raise ConfigError(f"--out {out} names a format that is not supported. {_CHOICE}")
        return "html"
    if os.path.lexists(out) and not _is_ours(out, suffix):
        raise ConfigError(f"--out {out} exists, and {CREATOR} did not write it. Choose another name, or delete it.")
    if suffix in FIGURES:
        require_extra("paper", "matplotlib", f"--out {out}")
    return suffix


def _is_ours(path: Path, suffix: str) -> bool:
    try:
        content = path.read_bytes() if path.is_file() else None
    except OSError:
        return False
    # An empty file, such as mktemp makes, has nothing to lose.
    return content is not None and (not content or re.match(_OURS[suffix].encode(), content, re.DOTALL) is not None)
