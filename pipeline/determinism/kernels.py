"""Having torch use only kernels that repeat."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch


@contextmanager
def repeatable_kernels(device: torch.device) -> Iterator[None]:
    """Turn on torch's deterministic algorithms on a GPU. `computing_on` sets the workspace that cuBLAS needs."""
    with ExitStack() as undo:
        if device.type == "cuda":  # a CPU's kernels repeat as they are, and this switch costs seconds of imports
            undo.callback(torch.use_deterministic_algorithms, torch.are_deterministic_algorithms_enabled())
            torch.use_deterministic_algorithms(True)
            undo.callback(setattr, torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark)
            torch.backends.cudnn.benchmark = False  # another start could find another kernel the fastest
        yield
