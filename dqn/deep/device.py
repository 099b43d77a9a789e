"""Selecting a torch device, configuring torch for it and copying data to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

from dqn.utils.errors import UsageError
from dqn.utils.formatting import format_count
from dqn.utils.hardware import count_available_cores

MMAP_THRESHOLD_BYTES = 30 * 2**20  # just below glibc's maximum of 32 MiB


def select_device(name: str, uses_large_images: bool) -> torch.device:
    """Return the device for the setting `device=name`, or raise `UsageError` if it is unavailable.

    "auto" selects a GPU only for large images: a small network is faster on the CPU.
    """
    if name == "auto":
        if uses_large_images and torch.cuda.is_available():
            return _select_cuda_device("cuda")
        return torch.device("mps" if uses_large_images and torch.mps.is_available() else "cpu")
    device_type = name.partition(":")[0]
    if device_type == "cuda":
        return _select_cuda_device(name)
    if device_type == "mps" and not torch.mps.is_available():
        raise UsageError("device=mps needs an Apple GPU, and torch detects none. Use device=cpu.")
    return torch.device(name)


def _select_cuda_device(name: str) -> torch.device:
    index = name.partition(":")[2]
    gpu_count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if int(index or 0) < gpu_count:
        return torch.device("cuda", int(index) if index else torch.cuda.current_device())
    if torch.version.cuda is None:
        reason = "it was built without CUDA"
    else:
        reason = f"it detects {format_count(gpu_count, 'CUDA GPU')}"
    raise UsageError(
        f"device={name} is not available to torch {torch.__version__}: {reason}. "
        "Use device=cpu or device=auto."
    )


def supports_bf16(device: torch.device) -> bool:
    """Return whether `device` has bf16 instructions. Emulated bf16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    if device.type == "cpu":
        capabilities = torch.cpu.get_capabilities()
        return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))
    return False


def format_device(device: torch.device) -> str:
    """Return the name of `device`, with the model of a CUDA GPU."""
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    return str(device)


def to_pinned_tensor(array: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Return `array` as a tensor, in pinned memory if `device` can copy from it asynchronously."""
    if isinstance(array, Tensor):
        return array
    # torch accepts neither negative strides nor read-only memory.
    flags = array.flags
    tensor = torch.from_numpy(array if flags.c_contiguous and flags.writeable else array.copy())
    return tensor.pin_memory() if device.type == "cuda" else tensor


def to_device(array: np.ndarray | Tensor, device: torch.device) -> Tensor:
    """Return `array` as a tensor on `device`. It is not copied if it is there already."""
    tensor = to_pinned_tensor(array, device)
    return tensor if tensor.device == device else tensor.to(device, non_blocking=tensor.is_pinned())


@contextmanager
def configure_torch(
    device: torch.device, uses_large_images: bool, spare_cores: int
) -> Iterator[None]:
    """Set torch's global options for one training run, and restore them afterward."""
    cudnn = torch.backends.cudnn
    previous_thread_count = torch.get_num_threads()
    previous_cudnn_flags = cudnn.benchmark, cudnn.deterministic

    if uses_large_images and device.type == "cpu":
        core_count = min(previous_thread_count, count_available_cores())
        torch.set_num_threads(max(1, core_count - spare_cores))
    else:  # waking a second thread costs more than an MLP's layer or a GPU kernel launch
        torch.set_num_threads(1)
    # Freeing one large block raises glibc's mmap threshold (see mallopt(3)). Otherwise every update
    # returns the memory of its activations to the OS, and the next one page-faults on it.
    torch.empty(MMAP_THRESHOLD_BYTES, dtype=torch.uint8)
    cudnn.benchmark = False
    cudnn.deterministic = True  # so that a seed reproduces a run
    try:
        with (
            torch.cuda.device(device if device.type == "cuda" else -1),
            torch.enable_grad(),
            _get_threadpool_controller().limit(limits=1, user_api="blas"),  # NumPy's threads
        ):
            yield
    finally:
        torch.set_num_threads(previous_thread_count)
        cudnn.benchmark, cudnn.deterministic = previous_cudnn_flags


@cache
def _get_threadpool_controller() -> ThreadpoolController:
    """Return the controller of NumPy's BLAS threads. Creating one scans all loaded libraries."""
    return ThreadpoolController()
