"""The trainers that a row can name."""

import sys
from typing import Protocol

from benchmark.install import ensure_installed
from benchmark.job import JobError
from benchmark.peers import PEERS

from pipeline.errors import ConfigError
from scoring.run import Run


class Trainer(Protocol):
    def prepare(self, run: Run) -> list[str]:
        """Install what the run needs, and return the command that starts or resumes it.

        The command counts the row's minutes over all its starts, and saves on SIGINT or SIGTERM. At each ending it
        writes `summary.json` in the run's folder, with `status`, `steps`, `seconds` and `mean_return`.
        """


class Pipeline:
    def prepare(self, run: Run) -> list[str]:
        row = run.row
        settings = [f"seed={run.seed}", f"max_seconds={row.minutes * 60}", f"hydra.run.dir={run.folder}"]
        if row.target is not None:
            settings.append(f"target_return={row.target}")
        return [sys.executable, "-m", "pipeline", "train", *row.arguments, *settings]


class RecurrentPPO:
    """sb3-contrib's RecurrentPPO on a POPGym task, in the virtual environment that tools/bench uses for it."""

    def prepare(self, run: Run) -> list[str]:
        row = run.row
        if len(row.arguments) != 1 or not row.arguments[0].startswith("env.id=popgym-"):
            raise ConfigError(
                f"The trainer recurrent_ppo cannot take the overrides {row.overrides!r}. "
                "Give only a POPGym task, as in env.id=popgym-RepeatFirstEasy-v0."
            )
        peer = PEERS["sb3"]
        try:
            ensure_installed(peer, cure="Leave its rows out with --rows.")
        except JobError as error:
            raise ConfigError(str(error)) from None
        task = row.arguments[0].removeprefix("env.id=")
        settings = [f"--seed={run.seed}", f"--seconds={row.minutes * 60}"]
        if row.target is not None:
            settings.append(f"--target={row.target}")
        return [peer.python, "-m", "scoring.recurrent_ppo", task, str(run.folder), *settings]


TRAINERS: dict[str, Trainer] = {"pipeline": Pipeline(), "recurrent_ppo": RecurrentPPO()}
