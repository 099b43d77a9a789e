"""The CPU cores and GPUs that this process may use."""

import os
import subprocess

import psutil

from dqn.utils.cgroups import read_core_limits

VISIBLE_GPUS_VARIABLE = "CUDA_VISIBLE_DEVICES"
LIST_GPUS_COMMAND = ("nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader")


def count_available_cores() -> int:
    """Return the number of cores that the affinity mask and the cgroups' CPU quotas allow."""
    process = psutil.Process()
    has_affinity = hasattr(process, "cpu_affinity")  # not on macOS
    core_count = len(process.cpu_affinity()) if has_affinity else os.cpu_count() or 1
    return min([core_count, *read_core_limits()])


def list_gpu_ids() -> list[str]:
    """Return a value of `CUDA_VISIBLE_DEVICES` for each visible GPU, without initializing CUDA."""
    if VISIBLE_GPUS_VARIABLE in os.environ:
        return os.environ[VISIBLE_GPUS_VARIABLE].replace(",", " ").split()
    try:
        result = subprocess.run(LIST_GPUS_COMMAND, capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):  # no NVIDIA driver
        return []
    return result.stdout.split()
