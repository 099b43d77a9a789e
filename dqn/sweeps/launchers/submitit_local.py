"""Executing the Slurm launcher's jobs in local subprocesses, to test a sweep without Slurm."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from dqn.sweeps.job import Job, JobFuture
from dqn.sweeps.launchers.submitit_task import RequeueableTask, create_executor
from dqn.sweeps.planning import PlannedRun
from dqn.sweeps.scheduler import LocalScheduler
from dqn.sweeps.settings import SweepSettings
from dqn.utils.errors import UsageError

POLL_SECONDS = 0.1


@contextmanager
def launch_jobs(
    runs: Sequence[PlannedRun], settings: SweepSettings
) -> Iterator[Sequence[JobFuture]]:
    """Submit each job of `runs` when there is room: the local executor has no queue of its own."""
    executor = create_executor("local", runs, settings)
    task = RequeueableTask(thread_count=settings.cpus or 1)
    scheduler = LocalScheduler(runs, settings)
    stop_event = threading.Event()

    def run_in_subprocess(job: Job, gpu_id: str | None) -> UsageError | None:
        """Execute `job`. As on Slurm, `sweep.gpus` and not `gpu_id` determines its GPUs."""
        local_job = executor.submit(task, job)
        while not local_job.done():
            if stop_event.wait(POLL_SECONDS):
                local_job.cancel()
                return None
        return local_job.result()

    try:
        yield scheduler.submit_jobs(run_in_subprocess)
    finally:
        scheduler.cancel_queued_jobs()
        stop_event.set()
        scheduler.wait_for_active_jobs()
