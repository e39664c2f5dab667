"""What a launcher says, in the environment, about this process's place among the ranks."""

import os
import subprocess
from dataclasses import dataclass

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
        """The host and the port of the store under srun. torchrun has a store of its own."""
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
    return Launch(rank, size, local_rank, by_slurm) if size > 1 else None


def _first_node() -> str:
    if os.environ.get("SLURM_STEP_NUM_NODES") == "1":
        return "127.0.0.1"
    command = ["scontrol", "show", "hostnames", os.environ["SLURM_STEP_NODELIST"]]
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()[0]
    except (OSError, subprocess.CalledProcessError) as error:
        raise ConfigError(f"Cannot find this step's first node ({error}). Set MASTER_ADDR to its name.") from None
