"""Checking that an allocation fits in memory before it is made."""

import psutil

from dqn.utils.cgroups import read_free_memory_limits
from dqn.utils.errors import UsageError

MAX_UNCHECKED_BYTES = 2**24  # querying the system costs more than such an allocation
MIN_MEASURABLE_BYTES = 2**22  # allocators take memory from the OS in blocks of up to 2 MiB


def require_memory(
    byte_count: int, allocation_name: str, hint: str = "", free_bytes: int | None = None
) -> None:
    """Raise `UsageError` if `byte_count` exceeds `free_bytes`, by default the memory now free.

    The message starts with `allocation_name`, such as "The table", and ends with `hint`.
    """
    if byte_count <= MAX_UNCHECKED_BYTES:
        return
    if free_bytes is None:
        free_bytes = get_free_memory()
    if byte_count > free_bytes:
        size = f"{byte_count / 1e9:,.1f} GB" if byte_count < 10**18 else "over a billion GB"
        message = (
            f"{allocation_name} needs {size} of memory, and {free_bytes / 1e9:,.1f} GB is free."
        )
        raise UsageError(f"{message} {hint}".rstrip())


def get_free_memory(include_swap: bool = True) -> int:
    """Return the bytes that this process can still allocate, within its cgroup limits."""
    free_bytes = psutil.virtual_memory().available
    if include_swap:
        free_bytes += psutil.swap_memory().free
    return min([free_bytes, *read_free_memory_limits()])


class MemoryMeter:
    """Measures the growth of this process's resident memory since the meter was created."""

    def __init__(self) -> None:
        self._process = psutil.Process()
        self._initial_bytes = self._process.memory_info().rss

    def measure_growth(self) -> int:
        """Return the growth in bytes, or 0 if it is below `MIN_MEASURABLE_BYTES`."""
        growth = self._process.memory_info().rss - self._initial_bytes
        return growth if growth >= MIN_MEASURABLE_BYTES else 0
