"""Running the steps in turn, so that all of them end within the check's time."""

import time
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpucheck import StepError
from gpucheck.commands import GRACE_S, CommandRunner
from gpucheck.steps import Step


@dataclass(frozen=True)
class StepResult:
    name: str
    passed: bool
    text: str
    seconds: float
    log: list[str]


def time_limit(steps: Sequence[Step], seconds_left: float, scale: float) -> float:
    """Return the limit of the first of `steps`: the time that is left, less what is reserved for the later ones."""
    reserved_s = scale * sum(step.reserved_s for step in steps[1:])
    return max(0.0, seconds_left - reserved_s - GRACE_S)


def run_steps(steps: Sequence[Step], folder: Path, deadline: float, scale: float) -> Iterator[StepResult]:
    """Yield each step's result, whether or not earlier steps failed. `scale` multiplies the reserved times."""
    for index, step in enumerate(steps):
        limit_s = time_limit(steps[index:], deadline - time.monotonic(), scale)
        yield _run_step(step, CommandRunner(folder / step.name, limit_s))


def _run_step(step: Step, runner: CommandRunner) -> StepResult:
    started = time.monotonic()
    passed = False
    own_traceback = []
    try:
        text = step.run(runner)
        passed = True
    except StepError as error:
        text = str(error)
    except Exception as error:  # such as a missing or malformed file; the other steps can still run
        text = f"{type(error).__name__}: {error}"
        own_traceback = traceback.format_exc().splitlines()
    return StepResult(step.name, passed, text, time.monotonic() - started, [*runner.log_lines(), *own_traceback])
