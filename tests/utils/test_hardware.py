"""The memory, cores and GPUs that a process may use, from mock cgroups and a mock nvidia-smi."""

from pathlib import Path

import psutil
import pytest

from dqn.utils import cgroups
from dqn.utils.hardware import count_available_cores, list_gpu_ids
from dqn.utils.memory import get_free_memory
from tests.utils.helpers import write_script

CGROUP_V2_FILES = {
    "process_cgroups": "0::/slurm/job",
    "slurm/job/memory.max": "max",
    "slurm/job/memory.current": "1000",
    "slurm/job/cpu.max": "max 100000",
    "slurm/memory.max": "9000",
    "slurm/memory.current": "7000",
    "slurm/memory.stat": "anon 6500\nactive_file 300\ninactive_file 200",
    "slurm/cpu.max": "250000 100000",
}
CGROUP_V1_FILES = {
    "process_cgroups": "4:memory:/slurm/job\n3:cpu,cpuacct:/slurm/job\n2:cpuset:/",
    "memory/slurm/job/memory.limit_in_bytes": "9223372036854771712",
    "memory/slurm/job/memory.usage_in_bytes": "1000",
    "memory/slurm/memory.limit_in_bytes": "9000",
    "memory/slurm/memory.usage_in_bytes": "7000",
    "memory/slurm/memory.stat": "active_file 1\ntotal_active_file 300\ntotal_inactive_file 200",
    "cpu,cpuacct/slurm/job/cpu.cfs_quota_us": "-1",
    "cpu,cpuacct/slurm/job/cpu.cfs_period_us": "100000",
    "cpu,cpuacct/slurm/cpu.cfs_quota_us": "250000",
    "cpu,cpuacct/slurm/cpu.cfs_period_us": "100000",
}


@pytest.mark.parametrize("files", [CGROUP_V2_FILES, CGROUP_V1_FILES], ids=["v2", "v1"])
def test_limits_of_an_ancestor_cgroup_bound_memory_and_cores(monkeypatch, files):
    monkeypatch.setattr(cgroups, "PROCESS_CGROUPS_FILE", Path("process_cgroups"))
    monkeypatch.setattr(cgroups, "CGROUP_ROOT", Path())
    monkeypatch.setattr(psutil.Process, "cpu_affinity", lambda _: range(64), raising=False)
    assert count_available_cores() == 64
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{content}\n")
    assert get_free_memory() == 9000 - 7000 + 300 + 200
    assert count_available_cores() == 3


def test_gpus_are_those_of_cuda_visible_devices_or_else_of_nvidia_smi(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("PATH", str(Path.cwd()))
    assert list_gpu_ids() == []
    write_script("nvidia-smi", "echo no driver; exit 9")
    assert list_gpu_ids() == []
    write_script("nvidia-smi", "echo GPU-a; echo GPU-b")
    assert list_gpu_ids() == ["GPU-a", "GPU-b"]
    for value, expected_ids in {"3,5": ["3", "5"], "": []}.items():
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", value)
        assert list_gpu_ids() == expected_ids
