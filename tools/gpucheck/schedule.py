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
    """Return the limit of the first of `steps`. `scale` multiplies the reserved times."""
    step = steps[0]
    if step.required:
        # Time that was kept for the later steps would be of no use if this one did not finish.
        limit_s = seconds_left
    else:
        later_s = sum(later.reserved_s for later in steps[1:])
        unreserved_s = seconds_left - scale * later_s
        # If the check is behind time, the steps share the shortfall.
        proportional_s = seconds_left * step.reserved_s / (step.reserved_s + later_s)
        limit_s = max(unreserved_s, proportional_s)
    return max(0.0, limit_s - GRACE_S)


def run_steps(steps: Sequence[Step], folder: Path, deadline: float, scale: float) -> Iterator[StepResult]:
    """Yield each step's result, and go on after a failure unless the step was required."""
    for index, step in enumerate(steps):
        limit_s = time_limit(steps[index:], deadline - time.monotonic(), scale)
        result = _run_step(step, CommandRunner(folder / step.name, limit_s))
        yield result
        if step.required and not result.passed:
            return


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
