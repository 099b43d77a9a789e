"""Sweeps with the Slurm launcher, on submitit's local executor and on mocks of Slurm."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock, patch

import pytest

import dqn
from dqn.sweeps.settings import SweepSettings
from tests.sweeps.helpers import (
    LONG_RUN_ARGUMENTS,
    MINIMAL_OUTPUT,
    SWEEP_COMMAND,
    assert_sweep_matches_single_runs,
    count_training_sessions,
    find_training_processes,
    plan_runs,
    wait_for_run_file,
)
from tests.training.helpers import read_checkpoint_steps
from tests.utils.helpers import install_signal_handler, write_script

slurm = pytest.importorskip("dqn.sweeps.launchers.slurm")

# The jobs get the ids 1, 2, ..., and their scripts are copied to script1, script2, ...
MOCK_SBATCH = """id=1
while [ -e script$id ]; do id=$((id + 1)); done
cp "$1" script$id
echo Submitted batch job $id"""


@pytest.fixture
def mock_slurm(monkeypatch):
    """Put mocks of Slurm's commands on PATH. Their queue is always empty."""
    write_script("sbatch", MOCK_SBATCH)
    write_script("scancel", 'echo "$@" >> cancelled')
    for name in ("srun", "scontrol", "squeue"):
        write_script(name, "true")
    monkeypatch.setenv("PATH", str(Path.cwd()), prepend=os.pathsep)


def submit_sweep(run_count, **settings):
    """Submit a sweep to the mock, and return the options of each call of sbatch."""
    runs = plan_runs({"seed": [0]}, agent="sarsa", env="cliff") * run_count
    with slurm.launch_jobs(runs, SweepSettings("slurm", **settings)) as futures:
        assert len(futures) == run_count
    scripts = [path.read_text() for path in sorted(Path().glob("script*"))]
    return [dict(re.findall(r"#SBATCH --(.+?)=(.+)", script)) for script in scripts]


def test_preempted_run_is_requeued_and_matches_single_run():
    command = [*SWEEP_COMMAND, *LONG_RUN_ARGUMENTS, "seed=0", "sweep.launcher=submitit_local"]
    with subprocess.Popen(command) as sweep_process:
        run_directory = wait_for_run_file(sweep_process, "checkpoint.zip").resolve()
        training_process = find_training_processes(sweep_process.pid)[run_directory]
        training_process.send_signal(signal.SIGTERM)
    assert sweep_process.returncode == 0
    assert count_training_sessions(run_directory) == 2
    assert_sweep_matches_single_runs(expected_run_count=1)


def test_sbatch_script_requests_configured_resources(mock_slurm):
    resources = {"cpus": 4, "gpus": 1, "memory_gb": 12, "jobs": 2, "slurm": {"partition": "long"}}
    (options,) = submit_sweep(run_count=3, **resources)
    expected = {"array": "0-2%2", "cpus-per-task": "4", "gpus-per-node": "1", "mem": "12GB"}
    assert options.items() >= (expected | {"partition": "long", "time": "240"}).items()


@pytest.mark.parametrize(
    ("limits", "run_count", "jobs", "expected_arrays"),
    [
        ("MaxArraySize = 1001", 257, None, ["0-256%257"]),  # submitit's default limit is 256
        ("MaxArraySize = 3", 8, None, ["0-2%3", "0-2%3", "0-1%2"]),
        ("MaxArraySize = 3", 8, 2, ["0-2%2", "0-2%2 afterany:1", "0-1%2 afterany:2"]),
        ("MaxArraySize = 3", 9, 5, ["0-2%3", "0-2%2", "0-2%3 afterany:1"]),
        ("MaxArraySize = 9\nSchedulerParameters = max_array_tasks=2", 4, None, ["0-1%2"] * 2),
        ("MaxArraySize = 0", 3, 2, ["", "", "afterany:1"]),
    ],
)
def test_sweep_is_split_into_arrays_within_sweep_jobs(
    mock_slurm, limits, run_count, jobs, expected_arrays
):
    write_script("scontrol", f"echo '{limits}'")
    arrays = [
        f"{options.get('array', '')} {options.get('dependency', '')}".strip()
        for options in submit_sweep(run_count, jobs=jobs)
    ]
    assert arrays == expected_arrays


def test_rejected_array_cancels_the_earlier_ones(mock_slurm):
    write_script("scontrol", "echo MaxArraySize = 2")
    write_script("sbatch", f"[ -e script2 ] && echo too many jobs >&2 && exit 1\n{MOCK_SBATCH}")
    with pytest.raises(dqn.UsageError, match=r"(?s)Slurm rejected.*too many jobs"):
        submit_sweep(run_count=6)
    assert Path("cancelled").read_text() == "--quiet 1 2\n"


def test_job_that_leaves_the_queue_without_a_result_fails(mock_slurm, monkeypatch):
    monkeypatch.setattr(slurm, "QUEUE_POLL_SECONDS", 0)
    runs = plan_runs({"seed": range(2)}, agent="sarsa", env="cliff")
    with slurm.launch_jobs(runs, SweepSettings("slurm")) as futures:
        write_script("squeue", "exit 1")
        assert [future.done() for future in futures] == [False, False]
        write_script("squeue", "echo 1_1")
        assert [future.done() for future in futures] == [True, False]
        assert "job 1_0 was cancelled or killed" in str(futures[0].result())


@pytest.mark.parametrize(
    ("job_state", "is_requeued"), [("COMPLETING", False), ("RUNNING", True), ("", False)]
)
def test_sigterm_saves_run_and_requeues_it_unless_slurm_has_ended_the_job(
    mock_slurm, monkeypatch, job_state, is_requeued
):
    write_script("squeue", f"echo {job_state}")
    for name, value in {"SUBMITIT_EXECUTOR": "slurm", "SLURM_JOB_ID": "1"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (run,) = plan_runs(
        {"seed": [0]},
        agent="sarsa",
        env="cliff",
        num_envs=4,
        log_interval=400,
        callback=lambda _: signal.raise_signal(signal.SIGTERM),
        **MINIMAL_OUTPUT,
    )
    requeue_job = Mock(side_effect=SystemExit)
    with (
        patch.dict(os.environ),
        install_signal_handler(signal.SIGTERM, signal.SIG_IGN),
        install_signal_handler(signal.SIGUSR2, requeue_job),
        pytest.raises(SystemExit),
    ):
        slurm.RequeueableTask(thread_count=1)(run.job)
    assert read_checkpoint_steps(run.job.run_directory) == 400
    assert requeue_job.called == is_requeued
