"""Having torch use only kernels that repeat."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch


@contextmanager
def repeatable_kernels(device: torch.device) -> Iterator[None]:
    with ExitStack() as undo:
        if device.type == "cuda":  # a CPU's kernels repeat as they are, and this switch costs seconds of imports
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            undo.callback(torch.use_deterministic_algorithms, torch.are_deterministic_algorithms_enabled())
            torch.use_deterministic_algorithms(True)
        yield
