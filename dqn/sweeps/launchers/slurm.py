"""Executing jobs as Slurm job arrays, through submitit."""

import itertools
import math
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import submitit

from dqn.sweeps.job import JobFuture
from dqn.sweeps.launchers import slurm_commands
from dqn.sweeps.launchers.submitit_task import RequeueableTask, create_executor
from dqn.sweeps.planning import PlannedRun
from dqn.sweeps.settings import SweepSettings
from dqn.utils.arithmetic import divide_rounding_up
from dqn.utils.errors import UsageError

REQUIRED_COMMANDS = ("sbatch", "srun", "scancel", "scontrol", "squeue")
QUEUE_POLL_SECONDS = 30  # every query loads the cluster's controller

type SlurmJob = submitit.Job[UsageError | None]


class QueueWatcher:
    """Detects the jobs that ended without a result.

    It uses `squeue`. submitit uses `sacct`, which fails on a cluster without accounting.
    """

    def __init__(self) -> None:
        self._queued_job_ids: set[str] | None = None
        self._query_time = -math.inf

    def has_ended(self, job_id: str) -> bool:
        """Return whether the job has left the queue. Call it only once all jobs are submitted."""
        if time.monotonic() >= self._query_time + QUEUE_POLL_SECONDS:
            self._queued_job_ids = slurm_commands.read_queued_job_ids()
            self._query_time = time.monotonic()
        return self._queued_job_ids is not None and job_id not in self._queued_job_ids


class SlurmFuture:
    """The `JobFuture` of a Slurm job."""

    def __init__(self, job: SlurmJob, watcher: QueueWatcher) -> None:
        self._job = job
        self._watcher = watcher

    def done(self) -> bool:
        return self._job.paths.result_pickle.exists() or self._watcher.has_ended(self._job.job_id)

    def result(self) -> UsageError | None:
        paths = self._job.paths
        # Unlike `exists`, listing the directory refreshes the cache of a network file system.
        if paths.result_pickle.exists() or paths.result_pickle in paths.folder.iterdir():
            return self._job.result()
        return UsageError(
            f"Slurm job {self._job.job_id} was cancelled or killed. Run the same sweep again to "
            f"resume the run. If the job started, its log is {paths.stderr}."
        )


@contextmanager
def launch_jobs(
    runs: Sequence[PlannedRun], settings: SweepSettings
) -> Iterator[Sequence[JobFuture]]:
    """Submit the jobs of `runs` to Slurm."""
    for command in REQUIRED_COMMANDS:
        if not shutil.which(command):
            raise UsageError(
                f"sweep.launcher=slurm needs {command} on PATH. Run the sweep on the cluster's "
                "login node."
            )
    arrays: list[list[SlurmJob]] = []
    try:
        for array in _submit_arrays(runs, settings):
            arrays.append(array)
        watcher = QueueWatcher()
        yield [SlurmFuture(job, watcher) for array in arrays for job in array]
    except (KeyboardInterrupt, UsageError):  # closing the terminal leaves the jobs running
        slurm_commands.cancel_jobs([_get_array_id(array) for array in arrays])
        raise


def _submit_arrays(runs: Sequence[PlannedRun], settings: SweepSettings) -> Iterator[list[SlurmJob]]:
    """Submit `runs` in arrays of the maximum size, and yield the jobs of each.

    Slurm limits concurrency only within an array. So the arrays form chains, in which each waits
    for the previous one, and `sweep.jobs` is divided among the chains.
    """
    executor = create_executor("slurm", runs, settings)
    task = RequeueableTask(thread_count=settings.cpus or 1)
    array_size = slurm_commands.read_max_array_size()
    max_jobs = min(settings.jobs or len(runs), len(runs))
    chain_count = divide_rounding_up(max_jobs, array_size)
    dependencies_by_chain: dict[int, dict[str, str]] = {}
    for index, array_runs in enumerate(itertools.batched(runs, array_size)):
        chain = index % chain_count
        chain_jobs = len(range(chain, max_jobs, chain_count))
        executor.update_parameters(
            slurm_array_parallelism=array_size if max_jobs == len(runs) else chain_jobs,
            slurm_additional_parameters=settings.slurm | dependencies_by_chain.get(chain, {}),
        )
        try:
            array = executor.map_array(task, [run.job for run in array_runs])
        except submitit.core.utils.FailedJobError as error:
            raise UsageError(f"Slurm rejected the job array: {error}") from error
        dependencies_by_chain[chain] = {"dependency": f"afterany:{_get_array_id(array)}"}
        yield array


def _get_array_id(array: Sequence[SlurmJob]) -> str:
    """Return the id that refers to all jobs of `array`. A job's own id is ARRAY_INDEX."""
    return array[0].job_id.partition("_")[0]
