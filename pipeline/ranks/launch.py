"""What a launcher says, in the environment, about this process's place among the ranks."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from pipeline.errors import ConfigError

_FIRST_PORT = 20_000
_PORTS = 12_000  # they end under the range from which the kernel picks


@dataclass(frozen=True)
class Launch:
    """This process's place among the ranks."""

    rank: int
    size: int
    local_rank: int
    by_slurm: bool

    @property
    def rendezvous_address(self) -> tuple[str, int]:
        """The host and the port of the store."""
        if not self.by_slurm:
            return os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
        job = int(os.environ["SLURM_JOB_ID"])
        step = int(os.environ.get("SLURM_STEP_ID", 0))
        port = int(os.environ.get("MASTER_PORT", _FIRST_PORT + (job * 16 + step) % _PORTS))
        return os.environ.get("MASTER_ADDR") or _first_node(), port


def find_launch() -> Launch | None:
    """Return what the launcher says, or None for a process that is by itself."""
    variables = os.environ
    by_slurm = not {"RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"} <= variables.keys()
    if by_slurm:
        # Not SLURM_NTASKS, which a batch script has too, though it runs only once.
        names = "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"
    else:
        names = "RANK", "WORLD_SIZE", "LOCAL_RANK"
    rank, size, local_rank = (int(variables.get(name, 0)) for name in names)
    if size <= 1 or (by_slurm and rank == 0 and _is_typed_into_a_shell()):
        return None
    return Launch(rank, size, local_rank, by_slurm)


def _is_typed_into_a_shell() -> bool:
    """Return whether this command came from the shell of `srun --pty bash`, so that no other task is running it."""
    if "SLURM_PTY_PORT" not in os.environ:
        return False
    # A step that is started from such a shell inherits that variable, so the task itself must be looked at.
    if "SLURM_TASK_PID" not in os.environ:
        return True
    task = int(os.environ["SLURM_TASK_PID"])
    try:
        has_terminal = Path(f"/proc/{task}/fd/0").readlink().is_relative_to("/dev/pts")
        # Unlike a script, an interactive shell gives each command a process group of its own.
        return has_terminal and os.getpgid(task) != os.getpgrp()
    except OSError:  # a container hides the task
        return os.isatty(0)


def _first_node() -> str:
    if os.environ.get("SLURM_STEP_NUM_NODES") == "1":
        return "127.0.0.1"
    command = ["scontrol", "show", "hostnames", os.environ["SLURM_STEP_NODELIST"]]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()[0]
    except (OSError, subprocess.CalledProcessError) as error:
        raise ConfigError(f"Cannot find this step's first node ({error}). Set MASTER_ADDR to its name.") from None
