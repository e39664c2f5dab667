"""`pipeline doctor`."""

import argparse
import json
import sys
import textwrap
from collections import Counter
from contextlib import closing
from pathlib import Path

_INDENT = 24


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "pipeline doctor",
        description="Check this machine and an environment before a long job: cores, GPU, extras, shared memory and "
        "open files; the environment's spaces and step time, whether it repeats from a seed, and whether its "
        "snapshots restore. Exits with 1 if training would fail, and with 0 if there are only warnings.",
        epilog="example: pipeline doctor env.factory=my_envs:make model=lstm topology.actors=16",
    )
    parser.add_argument(
        "overrides", nargs="*", default=[], help="as for `pipeline train`; without any, the default run is checked"
    )
    parser.add_argument("--config-dir", metavar="DIR", help="a folder with your own configuration groups")
    return parser


def main(arguments: list[str]) -> None:
    options = _parser().parse_intermixed_args(arguments)

    # Imported late, so that --help is quick.
    from pipeline.config.compose import compose

    overrides = options.overrides
    if options.config_dir:
        folder = json.dumps(f"file://{Path(options.config_dir).absolute()}", ensure_ascii=False)
        overrides = [f"hydra.searchpath=[{folder}]", *overrides]
    config, run_dir = compose(overrides)

    from pipeline.doctor.checkup import check_up
    from pipeline.doctor.findings import Level

    counts = Counter[Level]()
    with closing(check_up(config, run_dir)) as findings:
        for level, subject, text in findings:
            counts[level] += 1
            print(f"{level:9}{subject}".ljust(_INDENT) + textwrap.indent(text, " " * _INDENT).lstrip(), flush=True)
    verdict = "Training would fail" if counts[Level.PROBLEM] else "Ready to train"
    print(f"\n{verdict}: {counts[Level.PROBLEM]} problem(s), {counts[Level.WARNING]} warning(s).")
    if counts[Level.PROBLEM]:
        sys.exit(1)
