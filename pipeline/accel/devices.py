"""Choosing a device, and setting torch up for it."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

import torch

from pipeline.accel.allocator import retained_memory
from pipeline.config.schema import Config
from pipeline.envs.images import has_large_images
from pipeline.errors import ConfigError
from pipeline.models.interface import PolicyModel

EXCLUSIVE_GPU_CURE = "set topology.predictor_device=cpu or to another GPU, or start NVIDIA's MPS."
_FIRST_WITH_BF16 = (8, 0)  # Ampere; older cards only emulate it


class Devices(NamedTuple):
    """Where a rank's networks compute."""

    learner: torch.device
    predictor: torch.device


def resolve_device(name: str, local_rank: int = 0, key: str = "device") -> torch.device:
    """Return the device that a setting names. Ranks that share a node take its GPUs in turn, unless one is named."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type != "cuda":
        return device
    found = torch.cuda.device_count()
    index = local_rank % max(1, found) if device.index is None else device.index
    if not torch.cuda.is_available():
        why = "sees no GPU" if torch.version.cuda else "was built without CUDA"
        raise ConfigError(
            f"{key}={name}, but torch {torch.__version__} {why}. "
            f"Check the install, the driver and CUDA_VISIBLE_DEVICES, or use {key}=cpu."
        )
    if index >= found:
        raise ConfigError(f"{key}={name}, but this job has {found} GPU(s). Use cuda:0 to cuda:{found - 1}.")
    return torch.device("cuda", index)


def resolve_devices(config: Config, local_rank: int = 0, device: str | None = None) -> Devices:
    """Return both devices. `device`, if given, replaces that setting."""
    learner = resolve_device(device or config.device, local_rank)
    asked = config.topology.predictor_device
    return Devices(learner, resolve_device(asked, local_rank, "topology.predictor_device") if asked else learner)


def place(model: PolicyModel, device: torch.device, bf16: bool) -> PolicyModel:
    """Move a model to its device and set its precision. The predictor and the learner both do so, to compute alike."""
    model.bf16 = (
        bf16
        and device.type == "cuda"
        and torch.cuda.get_device_capability(device) >= _FIRST_WITH_BF16
        and has_large_images(model.spec.observation_space, model.spec.config.images)
    )
    model.acting_part.bf16 = model.bf16
    return model.to(device)


@contextmanager
def tuned_torch(threads: int, accelerate: bool = True) -> Iterator[None]:
    """Set torch up for training, and undo that on leaving, as the process may be the user's."""
    with ExitStack() as undo:
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(threads)
        undo.callback(torch.set_flush_denormal, False)
        torch.set_flush_denormal(True)  # a memory's fading gradients are denormal, and so many times slower
        if accelerate:
            undo.enter_context(retained_memory())
        yield


@contextmanager
def computing_on(device: torch.device) -> Iterator[None]:
    """Make a GPU the current one, by which streams, graphs and page-locked memory all go."""
    with ExitStack() as undo:
        if device.type == "cuda":
            # cuBLAS repeats its results only with this. Every run sets it, because torch may read it only once.
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            _open_gpu(device, undo)
            undo.callback(setattr, torch.backends.cudnn, "benchmark", torch.backends.cudnn.benchmark)
            torch.backends.cudnn.benchmark = True  # a run has few shapes, so timing the kernels for each is cheap
            # The learner's LSTM is cuDNN's and the predictor's is not. With TF32 they would differ by about 1e-3.
            with suppress(RuntimeError):  # the user has chosen, by the settings for single operators
                undo.callback(setattr, torch.backends.cudnn, "allow_tf32", torch.backends.cudnn.allow_tf32)
                torch.backends.cudnn.allow_tf32 = False
        yield


def _open_gpu(device: torch.device, undo: ExitStack) -> None:
    try:
        undo.enter_context(torch.cuda.device(device))
        torch.cuda.mem_get_info(device)  # it needs this process's context, and so creates that
    except RuntimeError as error:
        if "busy or unavailable" not in str(error):
            raise
        raise ConfigError(
            f"{device} is busy or unavailable. In exclusive-process mode (see nvidia-smi), a GPU admits one process, "
            f"and the learner and the predictor are two. Unless another job holds it: {EXCLUSIVE_GPU_CURE}"
        ) from None


@contextmanager
def one_thread() -> Iterator[None]:
    """Have torch compute on one thread."""
    with ExitStack() as undo:
        threads = torch.get_num_threads()
        if threads > 1:
            undo.callback(torch.set_num_threads, threads)
            torch.set_num_threads(1)
        yield
