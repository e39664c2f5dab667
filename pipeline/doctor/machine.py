"""Checks of the machine that need no environment."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import torch

from pipeline.accel.devices import EXCLUSIVE_GPU_CURE, resolve_device, resolve_devices
from pipeline.config.schema import Config
from pipeline.doctor.findings import Finding, Level, from_error, size_text
from pipeline.errors import ConfigError
from pipeline.files import can_write_in, nearest_existing

EXTRAS = {
    "atari": ["ale_py"],
    "box2d": ["Box2D"],
    "envpool": ["envpool"],
    "flatland": ["flatland"],
    "minatar": ["minatar"],
    "minigrid": ["minigrid"],
    "mujoco": ["mujoco"],
    "multiagent": ["mpe2", "pettingzoo", "pygame"],
    "onnx": ["onnx", "onnxruntime", "onnxscript"],
    "paper": ["matplotlib", "pandas"],
    "popgym": ["popgym"],
    "selfplay": ["flask", "openskill"],
    "slurm": ["submitit"],
    "sweep": ["joblib", "optuna"],
    "video": ["av", "PIL", "pygame"],
    "vizdoom": ["vizdoom"],
    "wandb": ["wandb"],
}
_LOW_DISK = 2**30
_NVIDIA_SMI_SECONDS = 20


def check_cores(usable: int) -> Finding:
    total = os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0))
    text = f"{usable} usable of this machine's {total}"
    if usable == total:
        return Finding(Level.OK, "Cores", f"{text}.")
    if os.environ.get("SLURM_CPUS_PER_TASK") == str(usable):
        limit = "Slurm's grant"
        cure = "Ask for more with --cpus-per-task."
    elif usable == allowed:
        limit = "the affinity mask"
        cure = "Widen it (taskset, or the scheduler's request)."
    else:
        limit = "a cgroup's quota"
        cure = "Raise it (docker run --cpus)."
    if usable > 1:
        return Finding(Level.OK, "Cores", f"{text}, by {limit}.")
    return Finding(Level.WARNING, "Cores", f"{text}, by {limit}, so actors and learner will take turns. {cure}")


def check_gpu(name: str) -> tuple[Finding, torch.device]:
    """Check the GPU, and also return the device that the other checks go on with."""
    try:
        device = resolve_device(name)
    except ConfigError as error:
        return from_error("GPU", error), torch.device("cpu")
    if device.type == "cuda":
        card = torch.cuda.get_device_properties(device)
        text = f"{device} of {torch.cuda.device_count()}: {card.name}, {size_text(card.total_memory)}."
        return Finding(Level.OK, "GPU", text), device
    if name != "auto":
        return Finding(Level.OK, "GPU", f"Not used, with device={name}."), device
    if not any(Path("/dev").glob("nvidia[0-9]*")):
        return Finding(Level.OK, "GPU", "None, so training uses the CPU."), device
    if torch.version.cuda:
        problem = "cannot use it. Check the driver and CUDA_VISIBLE_DEVICES"
    else:
        problem = "was built without CUDA. Install a CUDA build"
    text = f"There is an NVIDIA card, but torch {torch.__version__} {problem}, or set device=cpu."
    return Finding(Level.WARNING, "GPU", text), device


def check_gpu_sharing(config: Config) -> Iterator[Finding]:
    """Warn if the learner and the predictor would both open a GPU that admits one process."""
    try:
        learner, predictor = resolve_devices(config)
    except ConfigError:  # another check reports it
        return
    if learner.type != "cuda" or predictor != learner or config.topology.inline:
        return
    if _compute_mode(learner) == "Exclusive_Process":
        text = (
            f"{learner} is in exclusive-process mode, and the learner and the predictor are two processes. "
            f"Unless MPS is running already, training will fail: {EXCLUSIVE_GPU_CURE}"
        )
        yield Finding(Level.WARNING, "GPU mode", text)


def _compute_mode(device: torch.device) -> str | None:
    """Return what nvidia-smi says of a GPU's compute mode, or None if it cannot be asked."""
    card = f"GPU-{torch.cuda.get_device_properties(device).uuid}"  # its numbers ignore CUDA_VISIBLE_DEVICES
    command = ["nvidia-smi", f"--id={card}", "--query-gpu=compute_mode", "--format=csv,noheader"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=_NVIDIA_SMI_SECONDS)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.strip()


def check_extras() -> Finding:
    """List the installed extras. A missing one is reported as a problem by the check that needs it."""
    missing = [extra for extra, modules in EXTRAS.items() if not all(map(find_spec, modules))]
    text = f"Installed: {', '.join(extra for extra in EXTRAS if extra not in missing) or 'none'}."
    if missing:
        text += (
            f"\nNot installed: {', '.join(missing)}. To add one, in the project's folder: "
            f"{sys.executable} -m pip install '.[{missing[0]}]'"
        )
    return Finding(Level.OK, "Extras", text)


def check_run_folder(run_dir: Path) -> Finding:
    """Check the nearest folder that exists, without making the run's."""
    nearest = nearest_existing(run_dir)
    if not can_write_in(nearest):
        text = f"{nearest} is not a folder that you may write in. Choose another hydra.run.dir."
        return Finding(Level.PROBLEM, "Disk", text)
    free = shutil.disk_usage(nearest).free
    if free < _LOW_DISK:
        text = f"Only {size_text(free)} is free in {nearest}. Make room, or choose another hydra.run.dir."
        return Finding(Level.WARNING, "Disk", text)
    return Finding(Level.OK, "Disk", f"{size_text(free)} free in {nearest}.")
