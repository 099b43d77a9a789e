"""The entry point and the executor that the two submitit launchers share."""

import os
import signal
import sys
from collections.abc import Sequence
from types import FrameType

import submitit

from dqn.sweeps.job import THREAD_COUNT_VARIABLES, Job, run_job
from dqn.sweeps.launchers.slurm_commands import read_job_state
from dqn.sweeps.planning import PlannedRun
from dqn.sweeps.settings import DEFAULT_TIME_LIMIT_MINUTES, SweepSettings
from dqn.utils.errors import UsageError

MAX_REQUEUES = 100
LOG_DIRECTORY_NAME = ".slurm"


class RequeueableTask(submitit.helpers.Checkpointable):
    """The entry point of a Slurm job.

    Slurm sends SIGUSR2 shortly before the time limit, and SIGTERM on preemption and on `scancel`.
    On either, `train` saves the run and then calls this class's handler.
    """

    def __init__(self, thread_count: int) -> None:
        self.thread_count = thread_count

    def __call__(self, job: Job) -> UsageError | None:
        os.environ.update(dict.fromkeys(THREAD_COUNT_VARIABLES, str(self.thread_count)))
        _install_requeue_handler()
        return run_job(job)


def create_executor(
    cluster: str, runs: Sequence[PlannedRun], settings: SweepSettings
) -> submitit.AutoExecutor:
    """Return an executor for `cluster`, "slurm" or "local", with the resources of one run."""
    executor = submitit.AutoExecutor(
        runs[0].job.run_directory.parent / LOG_DIRECTORY_NAME,
        cluster=cluster,
        slurm_max_num_timeout=MAX_REQUEUES,
        local_max_num_timeout=MAX_REQUEUES,
    )
    optional_parameters = {"gpus_per_node": int(settings.gpus), "mem_gb": settings.memory_gb}
    executor.update_parameters(
        name="dqn",
        timeout_min=settings.minutes or DEFAULT_TIME_LIMIT_MINUTES,
        cpus_per_task=settings.cpus or 1,
        **{name: value for name, value in optional_parameters.items() if value},
    )
    return executor


def _install_requeue_handler() -> None:
    """Replace submitit's handlers, which ignore SIGTERM and would requeue a cancelled job."""
    environment = submitit.JobEnvironment()
    requeue_signal = signal.Signals[f"SIG{environment.USR_SIG}"]
    requeue_job = signal.getsignal(requeue_signal)
    assert callable(requeue_job)

    def requeue_or_exit(number: int, frame: FrameType | None) -> None:
        if environment.cluster == "slurm" and _has_slurm_ended_job(environment.job_id, number):
            sys.exit(128 + number)
        requeue_job(number, frame)

    for number in (signal.SIGTERM, requeue_signal):
        signal.signal(number, requeue_or_exit)


def _has_slurm_ended_job(job_id: str, signal_number: int) -> bool:
    """Return whether Slurm has cancelled the job, or has requeued it by itself.

    A job is still running before its time limit, and in the grace time of a preemption.
    """
    if state := read_job_state(job_id):
        return state == "COMPLETING"
    return signal_number == signal.SIGTERM  # the controller is overloaded
