"""Training the unfinished runs of a table, one after the other."""

import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pipeline.errors import ConfigError, PipelineError, TrainingError
from pipeline.files import try_to_lock, write_atomically
from scoring.run import Run
from scoring.trainers import TRAINERS

_STOP_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
_EVALUATION_SEED = 2**30  # training draws only smaller seeds
_QUOTED_LINES = 15  # of a failed run's log


def train_all(runs: Sequence[Run], output: Path) -> int:
    """Return the exit status: 0, 1 if any run failed, or 128 plus the number of a signal that stopped the table."""
    status = 0
    with _locked(output):
        for place, run in enumerate(runs, start=1):
            heading = f"[{place}/{len(runs)}] {run}"
            if run.result():
                _say(f"{heading}: finished earlier")
                continue
            _say(f"{heading}: {'resuming' if run.folder.exists() else 'training'} in {run.folder}")
            try:
                stop_signal = _train(run)
            except PipelineError as error:
                # A table takes hours, so one bad row does not hold up the others.
                _say(f"Error: {error}")
                status = 1
                continue
            if stop_signal:
                _say("Stopped. The same command resumes.")
                return 128 + stop_signal
    return status


def _train(run: Run) -> int | None:
    """Start or resume one run and wait for it. Return the signal that stopped it, if one did."""
    command = TRAINERS[run.row.trainer].prepare(run)
    run.record_settings()
    with run.log.open("ab") as log:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=subprocess.STDOUT)
    with _signals_passed_to(process) as received:
        process.wait()
    if received:
        return received[0]
    if not run.summary():
        last_lines = "\n".join(run.log.read_text(errors="replace").splitlines()[-_QUOTED_LINES:])
        raise TrainingError(f"{run} exited with status {process.returncode}. {run.log} ends with:\n{last_lines}")
    return _evaluate(run) if run.row.evaluate or run.row.judge else None


def _evaluate(run: Run) -> int | None:
    """Score a trained run's last checkpoint. Return the signal that stopped that, if one did."""
    flags = [f"--episodes={run.row.evaluate}", f"--seed={_EVALUATION_SEED}", "--json"]
    command = [sys.executable, "-m", "pipeline", "eval", str(run.folder), *flags]
    if run.row.judge:
        command = [sys.executable, "-m", "scoring.judge", run.row.judge, str(run.folder)]
    with run.log.open("ab") as log:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log)
    with _signals_passed_to(process) as received:
        printed, _ = process.communicate()
    if received:
        return received[0]
    if process.returncode:
        raise TrainingError(f"The evaluation of {run} exited with status {process.returncode}. See {run.log}.")
    write_atomically(run.evaluation, printed.splitlines()[-1])
    return None


@contextmanager
def _signals_passed_to(process: subprocess.Popen) -> Iterator[list[int]]:
    """Let the run save before this process exits. Yield the list that the signals are added to."""
    received: list[int] = []

    def pass_on(number: int, _: object) -> None:
        received.append(number)
        process.send_signal(number)

    # A signal that is ignored, as SIGHUP is under nohup, stays ignored.
    numbers = [number for number in _STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    handlers = {number: signal.signal(number, pass_on) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


@contextmanager
def _locked(output: Path) -> Iterator[None]:
    try:
        output.mkdir(parents=True, exist_ok=True)
        lock = (output / ".lock").open("w")
    except OSError as error:
        raise ConfigError(f"{output} cannot be written: {error.strerror}. Choose another --output.") from None
    with lock:
        if not try_to_lock(lock, output):
            raise ConfigError(f"Another tools/scores is training in {output}. Wait for it, or look with --no-train.")
        yield


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
