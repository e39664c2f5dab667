"""Check pipeline on a node that has torch and no network, and write one report. docs/gpu.md describes the steps."""

import argparse
import math
import os
import platform
import signal
import sys
from pathlib import Path

from gpucheck import ROOT, SetupError, wheels
from gpucheck.check import DEFAULT_MINUTES, run_check
from gpucheck.steps import STEP_NAMES

_CHECK_DEFAULTS = {"device": "cuda", "steps": STEP_NAMES, "minutes": DEFAULT_MINUTES, "report": Path("gpu-check.md")}
_PREPARE_DEFAULTS = {
    "python_version": f"{sys.version_info.major}.{sys.version_info.minor}",
    "platform": f"manylinux_2_28_{platform.machine()}",
}


def parse_arguments(argv: list[str]) -> argparse.Namespace:
    epilog = "PYTHON names the interpreter that has torch (default: python3)."
    parser = argparse.ArgumentParser(prog="tools/gpu-check", description=__doc__, epilog=epilog)
    parser.add_argument(
        "--wheels", type=Path, default=ROOT / ".gpu-wheels", metavar="FOLDER", help="default: .gpu-wheels in the clone"
    )
    add = parser.add_argument_group("beforehand, on a machine with a network").add_argument
    add("--prepare", action="store_true", help="gather the wheels of everything but torch and numpy, and exit")
    add("--python-version", metavar="3.N", help="the node's Python (default: this one's)")
    add("--platform", metavar="TAG", help=f"the node's glibc and processor (default: {_PREPARE_DEFAULTS['platform']})")
    add = parser.add_argument_group("on the node").add_argument
    add("--device", choices=["cuda", "cpu"], help="default: cuda")
    add("--steps", nargs="+", choices=STEP_NAMES, metavar="STEP", help=f"default: {' '.join(STEP_NAMES)}")
    add("--minutes", type=float, help=f"the time limit of the whole check (default: {DEFAULT_MINUTES})")
    add("--report", type=Path, metavar="FILE", help=f"default: {_CHECK_DEFAULTS['report']}")

    args = parser.parse_args(argv)
    for name in _CHECK_DEFAULTS if args.prepare else _PREPARE_DEFAULTS:
        if getattr(args, name) is not None:
            relation = "does not go with" if args.prepare else "needs"
            parser.error(f"--{name.replace('_', '-')} {relation} --prepare.")
    parser.set_defaults(**_CHECK_DEFAULTS, **_PREPARE_DEFAULTS)
    args = parser.parse_args(argv)

    if args.python_version not in ("3.11", "3.12", "3.13"):
        parser.error(f"--python-version is {args.python_version}, but must be 3.11, 3.12 or 3.13.")
    if not 0 < args.minutes < math.inf:
        parser.error(f"--minutes is {args.minutes}, but must be a finite number above 0.")
    if not args.prepare and (args.report.is_dir() or not os.access(args.report.parent, os.W_OK)):
        parser.error(f"--report {args.report} must name a file in a folder that exists and is writable.")
    return args


def prepare(folder: Path, python_version: str, platform_tag: str) -> None:
    match = wheels.PLATFORM.fullmatch(platform_tag)
    if match is None or int(match["glibc_minor"]) < wheels.OLDEST_GLIBC_MINOR:
        raise SetupError(f"--platform is {platform_tag}, but must be a tag such as manylinux_2_28_aarch64.")
    target = wheels.Target(python_version, match["processor"], int(match["glibc_minor"]))
    print(f"Gathering the wheels for {target} ...", flush=True)
    size_mib = wheels.gather(folder, target)
    print(f"{folder} holds {size_mib:.1f} MiB of wheels. Copy it to the node along with the clone.")


def main(argv: list[str]) -> int:
    """Return 0 if every step passed, 1 if one failed, and 2 if the check could not start."""
    args = parse_arguments(argv)
    try:
        if args.prepare:
            prepare(args.wheels, args.python_version, args.platform)
            return 0
        passed = run_check(args.device, args.steps, args.minutes, args.wheels.resolve(), args.report)
    except (SetupError, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    return 0 if passed else 1


if __name__ == "__main__":
    # The steps do not get the terminal's signals, so the check must unwind to end them.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _frame: sys.exit(128 + received))
    sys.exit(main(sys.argv[1:]))
