"""The limits that Docker, Kubernetes and Slurm set through Linux cgroups, which psutil ignores."""

from collections.abc import Iterator
from pathlib import Path

from dqn.utils.arithmetic import divide_rounding_up

PROCESS_CGROUPS_FILE = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")
# For cgroup v2 and v1: the limit's file, the usage's file, and the prefix of memory.stat's keys.
MEMORY_INTERFACES = (
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)
PAGE_CACHE_KEYS = ("active_file", "inactive_file")
# Cgroup v2 has the quota and the period in one file, and v1 in one file each.
CPU_QUOTA_FILES = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")


def read_free_memory_limits() -> Iterator[int]:
    """Yield the bytes that remain under each memory limit that applies to this process.

    A group's usage counts all of its processes, and the page cache, which the kernel reclaims.
    """
    for directory in _list_group_directories("memory"):
        for limit_file, usage_file, key_prefix in MEMORY_INTERFACES:
            match _read_fields(directory, limit_file, usage_file):
                case [limit, usage] if limit.isdigit():
                    fields = _read_fields(directory, "memory.stat")
                    statistics = dict(zip(fields[::2], map(int, fields[1::2]), strict=True))
                    cache_sizes = [statistics.get(key_prefix + key, 0) for key in PAGE_CACHE_KEYS]
                    yield max(0, int(limit) - int(usage) + sum(cache_sizes))


def read_core_limits() -> Iterator[int]:
    """Yield each CPU quota that applies to this process, rounded up to a number of cores."""
    for directory in _list_group_directories("cpu"):
        match _read_fields(directory, *CPU_QUOTA_FILES):
            case [quota, period] if quota.isdigit():  # no limit is "max" or "-1"
                yield divide_rounding_up(int(quota), int(period))


def _list_group_directories(controller: str) -> Iterator[Path]:
    """Yield the directories of this process's groups for `controller`, and of their ancestors."""
    if not PROCESS_CGROUPS_FILE.exists():
        return
    for line in PROCESS_CGROUPS_FILE.read_text().splitlines():
        _, controllers, group_path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # v2 lists no controllers
            process_group = Path(group_path.lstrip("/"))
            for group in (process_group, *process_group.parents):
                yield CGROUP_ROOT / controllers / group


def _read_fields(directory: Path, *file_names: str) -> list[str]:
    """Return the whitespace-separated fields of those of `file_names` that are readable."""
    fields = []
    for file_name in file_names:
        try:
            fields += (directory / file_name).read_text().split()
        except OSError:
            continue
    return fields
