"""The `pipeline report` command."""

import argparse
import os
import sys
from pathlib import Path

from pipeline.errors import ConfigError
from pipeline.files import write_atomically


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "pipeline report",
        description="Write one HTML page, which needs no network, with the curves, scores and speeds of runs. "
        "Runs that differ only in their seeds are averaged. They may be under way, and their folders are only read.",
    )
    parser.add_argument("paths", metavar="PATH", type=Path, nargs="+", help="a run, a sweep, or any folder above them")
    parser.add_argument(
        "--out", type=Path, default="report.html", metavar="FILE", help="the page to write (default: %(default)s)"
    )
    return parser


def main(arguments: list[str]) -> None:
    options = _parser().parse_intermixed_args(arguments)
    out = options.out.expanduser()
    _check_replaceable(out)

    # Imported late, so that --help is quick.
    from pipeline.report.finding import find_runs
    from pipeline.report.page import read_runs, render

    runs, unreadable = read_runs(find_runs(options.paths))
    for name, why in unreadable.items():
        print(f"Warning: {name} cannot be read. {why}", file=sys.stderr)
    names = [path.expanduser().resolve().name for path in options.paths]
    title = ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more"
    try:
        # A folder's name need not be UTF-8.
        write_atomically(out, render(title, runs, unreadable).encode(errors="replace"), durable=False)
    except OSError as error:
        raise ConfigError(f"Cannot write {out}: {error.strerror}. Choose another --out.") from None
    print(f"Wrote {out} for {len(runs)} run(s)".encode(errors="backslashreplace").decode())


def _check_replaceable(out: Path) -> None:
    """Raise if the page would replace a folder or a file that is not a page, or get another format's name."""
    if os.path.isdir(out):  # noqa: PTH112 (Path.is_dir raises without permission)
        raise ConfigError(f"--out {out} is a folder. Give a file, such as {out / 'report.html'}.")
    if out.suffix.lower() in (".html", ".htm"):
        return
    if os.path.lexists(out):
        raise ConfigError(f"--out {out} exists, and is not a page. Give a name that ends in .html.")
    if out.suffix:
        raise ConfigError(
            f"--out {out} names another format, and a report is HTML. Give a name that ends in .html. "
            "For a figure, use Save SVG on the page."
        )
