"""Sharing a mock machine's cores, memory and GPUs among runs. No run is trained."""

import queue
import threading
from contextlib import contextmanager
from unittest.mock import Mock

import pytest

import dqn
from dqn.sweeps import scheduler
from dqn.sweeps.launchers import local
from dqn.sweeps.resources import estimate_resources
from dqn.sweeps.scheduler import LocalScheduler
from dqn.sweeps.settings import SweepSettings
from tests.sweeps.helpers import plan_runs
from tests.utils.helpers import LargeEnv

TIMEOUT_SECONDS = 10
BYTES_PER_TRANSITION = 36  # with a Discrete observation space


@pytest.fixture(autouse=True)
def mock_machine(monkeypatch):
    """Give the scheduler 4 cores, 24 GB and 2 GPUs."""
    monkeypatch.setattr(scheduler, "count_available_cores", lambda: 4)
    monkeypatch.setattr(scheduler, "get_free_memory", lambda include_swap: 24 * 10**9)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")


def plan_replay_runs(replay_sizes_gb, **fixed_values):
    """Return a run for each size of the replay buffer."""
    return [
        run
        for seed, size in enumerate(replay_sizes_gb)
        for run in plan_runs(
            {"seed": [seed], "agent.buffer_size": [size * 10**9 // BYTES_PER_TRANSITION]},
            env="cliff",
            total_steps=10**9,
            **fixed_values,
        )
    ]


@contextmanager
def schedule_mock_runs(runs):
    """Yield a function that waits for a run to start, and returns its index, GPU and end event."""
    jobs = [run.job for run in runs]
    end_events = [threading.Event() for _ in runs]
    started_runs = queue.SimpleQueue()

    def run_job(job, gpu_id):
        index = jobs.index(job)
        started_runs.put((index, gpu_id, end_events[index]))
        end_events[index].wait(TIMEOUT_SECONDS)

    local_scheduler = LocalScheduler(runs, SweepSettings())
    local_scheduler.submit_jobs(run_job)
    yield lambda timeout=TIMEOUT_SECONDS: started_runs.get(timeout=timeout)
    local_scheduler.cancel_queued_jobs()
    for event in end_events:
        event.set()
    local_scheduler.wait_for_active_jobs()
    assert started_runs.empty()


@pytest.mark.parametrize(
    ("replay_gb", "settings", "worker_count", "thread_count"),
    [
        (16, {}, 1, 4),
        (16, {"jobs": 2}, 1, 4),
        (16, {"memory_gb": 12}, 2, 2),
        (30, {}, 1, 4),
        (7, {}, 3, 1),
        (1, {}, 4, 1),
        (1, {"cpus": 2}, 2, 2),
        (1, {"jobs": 5}, 5, 1),
    ],
)
def test_concurrency_fits_memory_and_cores(replay_gb, settings, worker_count, thread_count):
    local_scheduler = LocalScheduler(plan_replay_runs([replay_gb]) * 6, SweepSettings(**settings))
    assert local_scheduler.worker_count == worker_count
    assert local_scheduler.thread_count == thread_count


def test_small_run_starts_beside_a_large_one_and_the_other_large_ones_wait(capsys):
    with schedule_mock_runs(plan_replay_runs([16, 1, 16, 16])) as wait_for_start:
        (_, _, large_end), (_, _, small_end) = sorted([wait_for_start(), wait_for_start()])
        small_end.set()
        with pytest.raises(queue.Empty):
            wait_for_start(timeout=0.1)
        large_end.set()
        assert wait_for_start()[0] in (2, 3)
    assert "Memory allows 2 runs at a time" in capsys.readouterr().out


def test_run_that_exceeds_memory_starts_alone():
    with schedule_mock_runs(plan_replay_runs([30])) as wait_for_start:
        assert wait_for_start()[:2] == (0, None)


def test_runs_start_on_the_least_used_gpu():
    runs = plan_runs({"seed": range(5)}, env="cliff", device="cuda")
    with schedule_mock_runs(runs) as wait_for_start:
        first_runs = [wait_for_start()[1:] for _ in range(4)]
        assert sorted(gpu_id for gpu_id, _ in first_runs) == ["3", "3", "5", "5"]
        dict(first_runs)["5"].set()
        assert wait_for_start()[:2] == (4, "5")


def test_only_runs_on_the_default_gpu_are_assigned_one():
    runs = plan_runs({"env": ["pong", "cliff"]}, agent="dqn")
    runs += [run for name in ("cpu", "cuda:1") for run in plan_runs({}, env="cliff", device=name)]
    estimates = [estimate_resources(run.config, run.env_profile) for run in runs]
    assert [estimate.accepts_any_gpu for estimate in estimates] == [True, False, False, False]


def test_estimate_includes_the_environments_of_training_and_evaluation():
    (run,) = plan_runs({}, agent="random", env=LargeEnv, num_envs=100, eval={"episodes": 10})
    data_bytes = estimate_resources(run.config, run.env_profile).data_bytes
    assert data_bytes == pytest.approx(110 * 2**24, rel=0.2)


def test_worker_is_reused_for_its_gpu_and_replaced_for_another(monkeypatch):
    workers = [Mock(**{"process.poll.return_value": None}) for _ in range(2)]
    start_worker = Mock(side_effect=workers)
    monkeypatch.setattr(local, "WorkerProcess", start_worker)
    pool = local.WorkerPool(max_workers=1, thread_count=1)
    for gpu_id in ("3", "3", "5"):
        pool.run_job(Mock(), gpu_id)
    gpu_ids = [call.args[1]["CUDA_VISIBLE_DEVICES"] for call in start_worker.call_args_list]
    assert gpu_ids == ["3", "5"]
    assert [worker.send_request.call_count for worker in workers] == [2, 1]
    assert [worker.wait_or_kill.call_count for worker in workers] == [1, 0]


@pytest.mark.parametrize("settings", [{"minutes": 5}, {"launcher": "ray", "slurm": {"qos": "a"}}])
def test_slurm_setting_is_rejected_with_another_launcher(settings):
    with pytest.raises(dqn.UsageError, match=r"has no effect.*set sweep.launcher=slurm"):
        dqn.sweep({"seed": [0]}, sweep=settings)
