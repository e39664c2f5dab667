"""The `pipeline report` command."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.errors import ConfigError
from pipeline.files import write_atomically
from pipeline.report.formats import FIGURES, PANELS, format_of

if TYPE_CHECKING:
    from pipeline.report.study import Study

_NARROWEST = 2  # inches
_WIDEST = 40


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "pipeline report",
        description="Compare runs in an HTML page that needs no network, or in a figure or a table for a paper. "
        "Runs that differ only in their seeds are averaged. They may be under way, and their folders are only read.",
    )
    add = parser.add_argument
    add("paths", metavar="PATH", type=Path, nargs="+", help="a run, a sweep, or any folder above them")
    add(
        "--out",
        type=Path,
        action="append",
        metavar="FILE",
        help="what to write: a page (.html), a figure (.pdf, .png, .svg) or a table (.csv, .tex); "
        "may be repeated (default: report.html)",
    )
    add(
        "--normalize",
        type=Path,
        metavar="CSV",
        help="a table with the columns task, low and high: the returns that count as 0 and 1 across tasks",
    )
    add(
        "--label",
        nargs=2,
        action="append",
        default=[],
        metavar=("OLD", "NEW"),
        help="rename a method or a task; may be repeated, and the methods then get their colours in that order",
    )
    add(
        "--task",
        action="append",
        default=[],
        metavar="KEY",
        help="a setting whose values are different tasks, such as env.kwargs.level; may be repeated",
    )
    add(
        "--panel",
        choices=PANELS,
        action="append",
        default=[],
        help="what a figure shows; may be repeated (default: all that apply)",
    )
    add(
        "--width",
        type=float,
        default=6.75,
        metavar="INCHES",
        help="a figure's width in print; one of two columns is about 3.25 (default: %(default)s)",
    )
    return parser


def main(arguments: list[str]) -> None:
    options = _parser().parse_intermixed_args(arguments)
    formats = {out: format_of(out) for out in map(Path.expanduser, options.out or [Path("report.html")])}
    if not _NARROWEST <= options.width <= _WIDEST:
        raise ConfigError(f"--width {options.width:g} is not from {_NARROWEST} to {_WIDEST}. Give it in inches.")

    # Imported late, so that --help is quick.
    from pipeline.report.study import read_study

    study = read_study(options.paths, options.task, dict(options.label), options.normalize)
    # All are made before any is written, so that a mistake does not leave a new figure beside an old table.
    contents = {out: _render(study, file_format, options) for out, file_format in formats.items()}
    for name, why in study.unreadable.items():
        print(f"Warning: {name} cannot be read. {why}", file=sys.stderr)
    if set(formats.values()) != {"html"}:  # a page says these things itself
        for caveat in study.caveats():
            print(f"Warning: {caveat}", file=sys.stderr)
    for out, content in contents.items():
        try:
            write_atomically(out, content, durable=False)
        except OSError as error:
            raise ConfigError(f"Cannot write {out}: {error.strerror}. Choose another --out.") from None
        print(f"Wrote {out} for {len(study.runs)} run(s)".encode(errors="backslashreplace").decode())


def _render(study: "Study", file_format: str, options: argparse.Namespace) -> bytes:
    if file_format in FIGURES:
        from pipeline.report.figure import render_figure  # only this needs matplotlib

        return render_figure(study, options.panel, options.width, file_format)

    from pipeline.report.csv_table import render_csv
    from pipeline.report.latex_table import render_latex
    from pipeline.report.page import render_page

    render = {"html": render_page, "csv": render_csv, "tex": render_latex}[file_format]
    return render(study).encode(errors="replace")  # a folder's name need not be UTF-8
