"""The node's hardware and its own torch, and whether the check can run on them."""

import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from gpucheck import SetupError

# A child asks torch, so that the check itself holds no CUDA context while its steps run.
_ASK_TORCH = """
import json, torch, numpy
gpus = [torch.cuda.get_device_properties(index) for index in range(torch.cuda.device_count())]
print(json.dumps({
    "torch": torch.__version__,
    "numpy": numpy.__version__,
    "cuda": torch.version.cuda,
    "cudnn": torch.backends.cudnn.version(),
    "gpus": [f"{gpu.name} ({gpu.total_memory / 2**30:.0f} GiB, sm_{gpu.major}{gpu.minor})" for gpu in gpus],
}))
"""
_NVIDIA_SMI = ["nvidia-smi", "--query-gpu=driver_version,compute_mode", "--format=csv,noheader"]
_NVIDIA_SMI_LIMIT_S = 10


def describe(device: str, limit_s: float) -> dict[str, str]:
    """Return the facts that head the report, or raise SetupError if the node lacks torch, numpy or `device`."""
    found = _ask_torch(limit_s)
    if device == "cuda" and not found["gpus"]:
        if found["cuda"]:
            cause = "finds no GPU. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES"
        else:
            cause = "was built without CUDA, so it can use no GPU"
        raise SetupError(f"torch {found['torch']} in {sys.executable} {cause}. To check the CPU, add --device cpu.")

    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    facts = {
        "CPU": f"{_cpu_model()}, {len(os.sched_getaffinity(0))} usable cores",
        "Memory": f"{memory_gib:.0f} GiB, and {shutil.disk_usage('/dev/shm').free / 2**30:.1f} GiB free in /dev/shm",
        "GPUs": "; ".join(found["gpus"]) or "none",
        "System": platform.platform(),
        "Python": f"{platform.python_version()} ({sys.executable})",
        "torch": found["torch"],
        "numpy": found["numpy"],
    }
    if found["gpus"]:
        facts["CUDA"] = f"{found['cuda']}, with cuDNN {found['cudnn']}"
        facts["Driver and compute mode"] = _ask_nvidia_smi()
    return facts


def _ask_torch(limit_s: float) -> dict[str, Any]:
    try:
        done = subprocess.run([sys.executable, "-P", "-c", _ASK_TORCH], capture_output=True, text=True, timeout=limit_s)
    except subprocess.TimeoutExpired:
        raise SetupError(f"torch did not load within {limit_s:.0f} s. Raise --minutes if the node is slow.") from None
    if done.returncode != 0:
        raise SetupError(
            f"{done.stderr[-2000:]}\n{sys.executable} could not load torch and numpy, and the check installs neither. "
            "Activate an environment that has both, or set PYTHON to its interpreter."
        )
    return json.loads(done.stdout.splitlines()[-1])


def _ask_nvidia_smi() -> str:
    try:
        output = subprocess.check_output(_NVIDIA_SMI, text=True, timeout=_NVIDIA_SMI_LIMIT_S)
    except (OSError, subprocess.SubprocessError):
        return "unknown, because nvidia-smi did not answer"
    return "; ".join(output.splitlines())


def _cpu_model() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()
