"""Sweeps with the Ray launcher, on a cluster that listens only on the loopback interface."""

import ipaddress
import subprocess
import time
from contextlib import nullcontext
from unittest.mock import Mock

import psutil
import pytest

import dqn
from dqn.sweeps.settings import SweepSettings
from tests.sweeps.helpers import (
    LONG_RUN_ARGUMENTS,
    POLL_SECONDS,
    SWEEP_COMMAND,
    assert_sweep_matches_single_runs,
    count_training_sessions,
    find_training_processes,
    plan_runs,
)

ray = pytest.importorskip("ray")
ray_cluster = pytest.importorskip("dqn.sweeps.launchers.ray_cluster")


@pytest.fixture
def loopback_cluster(monkeypatch):
    """Yield a Ray cluster of a head node and a worker node, and the worker node."""
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # restricts Ray to 127.0.0.1
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_health_check_period_ms", "300")
    cluster_utils = pytest.importorskip("ray.cluster_utils")
    # The API server queries cloud metadata addresses even without the dashboard and usage reports.
    monkeypatch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
    node_options = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 10**8}
    cluster = cluster_utils.Cluster(
        initialize_head=True,
        head_node_args=node_options | {"include_dashboard": False},
        shutdown_at_exit=False,
        enable_token_auth=False,
    )
    try:
        worker_node = cluster.add_node(**node_options)
        monkeypatch.setenv("RAY_ADDRESS", cluster.address)
        yield cluster, worker_node
    finally:
        cluster.shutdown()


def wait_for_checkpoint_on_node(sweep_process, node):
    """Wait until a run on `node` has a checkpoint. Return its directory and its process."""
    raylet_pid = node.all_processes["raylet"][0].process.pid
    while True:
        for run_directory, process in find_training_processes(raylet_pid).items():
            if (run_directory / "checkpoint.zip").exists():
                return run_directory, process
        assert sweep_process.poll() is None
        time.sleep(POLL_SECONDS)


def list_listening_addresses():
    """Return the IP addresses on which the descendants of this process listen."""
    descendant_pids = {process.pid for process in psutil.Process().children(recursive=True)}
    return [
        ipaddress.ip_address(connection.laddr.ip.removeprefix("::ffff:"))
        for connection in psutil.net_connections()
        if connection.pid in descendant_pids and connection.status == psutil.CONN_LISTEN
    ]


def test_run_on_killed_node_resumes_on_other_node_and_matches_single_run(loopback_cluster):
    cluster, worker_node = loopback_cluster
    command = [*SWEEP_COMMAND, *LONG_RUN_ARGUMENTS, "seed=0,1", "sweep.launcher=ray"]
    with subprocess.Popen(command) as sweep_process:
        run_directory, training_process = wait_for_checkpoint_on_node(sweep_process, worker_node)
        visible_gpus = training_process.environ().get("CUDA_VISIBLE_DEVICES")
        training_process.kill()
        addresses = list_listening_addresses()
        cluster.remove_node(worker_node, allow_graceful=False)
    assert sweep_process.returncode == 0
    assert count_training_sessions(run_directory) == 2
    assert visible_gpus == ""
    assert addresses
    assert all(address.is_loopback for address in addresses)
    assert_sweep_matches_single_runs(expected_run_count=2)


@pytest.fixture
def mock_ray(monkeypatch):
    """Return a mock of Ray with one node of 6 GB, on which every task ends at once."""
    mock = Mock()
    mock.nodes.return_value = [{"Alive": True, "Resources": {"CPU": 4, "GPU": 1, "memory": 6e9}}]
    mock.remote_function = mock.remote.return_value.return_value
    mock.remote_function.options.return_value.remote.side_effect = lambda job: object()
    mock.wait.side_effect = lambda references, **_: (references, [])
    mock.get.return_value = None
    monkeypatch.setattr(ray_cluster, "ray", mock)
    monkeypatch.setattr(ray_cluster, "POLL_SECONDS", 0)
    return mock


@pytest.mark.parametrize(
    ("errors", "attempt_count", "message"),
    [
        ([ray.exceptions.OutOfMemoryError("killed")] * 20, 3, "3 times.*memory_gb above 0.2"),
        ([ray.exceptions.OutOfMemoryError("killed"), None], 2, None),
        ([ray.exceptions.WorkerCrashedError()] * 20, 11, "worker died"),
        ([ray.exceptions.RayTaskError("run_job", "in step", ValueError())] * 20, 1, "in step"),
    ],
)
def test_retries_are_bounded(mock_ray, errors, attempt_count, message):
    mock_ray.get.side_effect = errors
    runs = plan_runs({"seed": [0]}, agent="sarsa", env="cliff")
    with ray_cluster.launch_jobs(runs, SweepSettings("ray")) as (future,):
        while not future.done():
            pass
    with pytest.raises(Exception, match=message) if message else nullcontext():
        future.result()
    assert mock_ray.get.call_count == attempt_count
    mock_ray.remote.assert_called_once_with(max_retries=0)  # otherwise Ray retries without limit


@pytest.mark.parametrize(("jobs", "submitted_count"), [(None, 2), (1, 1)])
def test_tasks_reserve_estimated_memory_up_to_a_nodes_size(mock_ray, jobs, submitted_count):
    grid = {"agent.buffer_size": [10**9, 10**6]}
    runs = plan_runs(grid, agent="dqn", env="cliff", total_steps=10**9)
    with ray_cluster.launch_jobs(runs, SweepSettings("ray", jobs, gpus=0.5)) as futures:
        futures[0].done()
    options = [call.kwargs for call in mock_ray.remote_function.options.call_args_list]
    # A transition takes 36 bytes, and a process with torch 0.8 GB.
    expected_sizes = [6e9, pytest.approx(0.836e9, rel=1e-3)][:submitted_count]
    assert options == [{"num_cpus": 1, "num_gpus": 0.5, "memory": size} for size in expected_sizes]
    assert mock_ray.cancel.call_count == submitted_count


def test_cuda_device_without_a_reserved_gpu_is_rejected(mock_ray):
    with pytest.raises(dqn.UsageError, match=r"device=cuda needs sweep.gpus above 0"):
        dqn.sweep({"seed": [0]}, env="cliff", device="cuda", sweep={"launcher": "ray"})
