"""NCCL: whether the ranks' devices suit it, and a group of it that never ends the process."""

import logging
import os
import socket
from datetime import timedelta
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

from pipeline.errors import ConfigError

log = logging.getLogger(__name__)


class Placement(NamedTuple):
    """Where a rank's learner computes."""

    host: str
    gpu: str | None  # its UUID, since each rank may number the GPUs in its own way


def placement_of(device: torch.device) -> Placement:
    gpu = str(torch.cuda.get_device_properties(device).uuid) if device.type == "cuda" else None
    return Placement(socket.gethostname(), gpu)


def suits_nccl(placements: list[Placement], rank: int) -> bool:
    """Return whether each rank has a GPU to itself. Ranks on CPUs beside ranks on GPUs are refused."""
    on_cpus = [number for number, placement in enumerate(placements) if placement.gpu is None]
    if len(on_cpus) == len(placements):
        return False
    if on_cpus:
        raise ConfigError(
            f"Rank {on_cpus[0]}, on {placements[on_cpus[0]].host}, would train on the CPU while others have a GPU. "
            "Check that node's driver and CUDA_VISIBLE_DEVICES, or give all ranks the same device."
        )
    if len(set(placements)) == len(placements):
        return True
    if rank == 0:
        log.warning("Some ranks share a GPU, which NCCL refuses. Gradients go through gloo, which is slower.")
    return False


def build_group(store: dist.Store, rank: int, size: int, timeout: timedelta) -> Any:
    """Return a group that is not connected yet. torch's watchdog would abort the process before the last save."""
    os.environ["TORCH_NCCL_ASYNC_ERROR_HANDLING"] = "0"  # torchrun sets 1
    options = dist.ProcessGroupNCCL.Options()
    options._timeout = timeout
    return dist.ProcessGroupNCCL(store, rank, size, options)
