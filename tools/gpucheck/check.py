"""The whole check: its preconditions, the installation, the steps and the report."""

import shutil
import tempfile
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from gpucheck import node, wheels
from gpucheck.install import install, python_of
from gpucheck.report import Report, outcome
from gpucheck.schedule import run_steps
from gpucheck.steps import Step, make_steps

DEFAULT_MINUTES = 8
INSTALL_S = 55  # loading the node's torch for the first time counts towards this
_SHOWN_LOG_LINES = 20


def run_check(device: str, step_names: Sequence[str], minutes: float, wheels_folder: Path, report_path: Path) -> bool:
    """Run the named steps, write the report, and return whether every step passed."""
    started = time.monotonic()
    scale = minutes / DEFAULT_MINUTES
    manifest = wheels.verify(wheels_folder, wheels.this_machine())
    facts = {"Date": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC", **node.describe(device, limit_s=60 * minutes)}

    folder = Path(tempfile.mkdtemp(prefix="gpu-check-"))
    print(f"Working in {folder}", flush=True)
    environment = folder / "venv"
    pip_wheel = next(name for name in manifest.files if name.startswith("pip-"))
    run_install = partial(install, environment=environment, wheels=wheels_folder, pip_wheel=pip_wheel)
    steps = [
        Step("install", INSTALL_S, run_install, required=True),
        *make_steps(step_names, python_of(environment), device),
    ]

    report = Report(device, facts, [step.name for step in steps])
    # The report is rewritten after each step, so that a job that is killed leaves the results so far.
    report_path.write_text(report.markdown(time.monotonic() - started))
    for result in run_steps(steps, folder, started + 60 * minutes, scale):
        report.results.append(result)
        report_path.write_text(report.markdown(time.monotonic() - started))
        print(f"{result.name}: {outcome(result)} in {result.seconds:.0f} s. {result.text}", flush=True)
        if not result.passed:
            print("\n".join(f"    {line}" for line in result.log[-_SHOWN_LOG_LINES:]), flush=True)

    print(f"{report.verdict()} The report is in {report_path}.")
    if report.passed:
        shutil.rmtree(folder)
    else:
        print(f"The whole logs and the runs are kept in {folder}.")
    return report.passed
