"""The `pipeline doctor` command."""

import argparse
import sys
import textwrap
from collections import Counter
from contextlib import closing
from pathlib import Path

from pipeline.config.schema import Config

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


def _compose(overrides: list[str], config_dir: str | None) -> tuple[Config, Path]:
    """Return the configuration and the run folder that `pipeline train` would use, even for a run that it resumes."""
    from pipeline.config.hydra.grammar import search_path_override
    from pipeline.config.hydra.settings import as_current_job, compose_single_run, job_config, run_dir_of
    from pipeline.config.hydra.sources import refuse_missing_folder
    from pipeline.runs.folder import RunFolder

    if config_dir:
        refuse_missing_folder(config_dir)
        overrides = [search_path_override(config_dir), *overrides]
    settings = compose_single_run(overrides)
    run_dir = run_dir_of(settings)
    with as_current_job(settings):
        return job_config(settings, settings.hydra, RunFolder(run_dir).preset_version()), run_dir


def main(arguments: list[str]) -> None:
    options = _parser().parse_intermixed_args(arguments)
    config, run_dir = _compose(options.overrides, options.config_dir)

    # Imported late, so that --help and mistakes are answered quickly.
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
