"""Executing jobs in worker processes on the local machine."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from dqn.sweeps.job import THREAD_COUNT_VARIABLES, Job, JobFuture, run_job
from dqn.sweeps.planning import PlannedRun
from dqn.sweeps.scheduler import LocalScheduler
from dqn.sweeps.settings import SweepSettings
from dqn.utils.errors import UsageError
from dqn.utils.hardware import VISIBLE_GPUS_VARIABLE
from dqn.utils.subprocesses import InterruptibleHandler, WorkerProcess


@contextmanager
def launch_jobs(
    runs: Sequence[PlannedRun], settings: SweepSettings
) -> Iterator[Sequence[JobFuture]]:
    """Execute the jobs of `runs` in a pool of workers, as the machine's resources allow."""
    scheduler = LocalScheduler(runs, settings)
    pool = WorkerPool(scheduler.worker_count, scheduler.thread_count)
    try:
        yield scheduler.submit_jobs(pool.run_job)
    finally:
        try:
            scheduler.cancel_queued_jobs()
            pool.interrupt_jobs()
            scheduler.wait_for_active_jobs()  # a second Ctrl-C ends this wait for their saves
        finally:
            pool.close()


class WorkerPool:
    """Worker processes that execute one job after another, so that each imports torch only once.

    A worker that dies fails only its current job, and is replaced for the next one.
    """

    def __init__(self, max_workers: int, thread_count: int) -> None:
        self._max_workers = max_workers
        self._thread_variables = dict.fromkeys(THREAD_COUNT_VARIABLES, str(thread_count))
        self._gpu_ids_by_worker: dict[WorkerProcess, str | None] = {}
        self._idle_workers: list[WorkerProcess] = []
        self._lock = threading.Lock()
        self._is_interrupted = False

    def run_job(self, job: Job, gpu_id: str | None) -> UsageError | None:
        """Execute `job` in a worker that sees only `gpu_id`, from one of `max_workers` threads."""
        with self._lock:
            if self._is_interrupted:
                return None
            worker = self._acquire_worker(gpu_id)
            worker.send_request("run_job", job)
        try:
            return worker.receive_response()
        finally:
            with self._lock:
                self._idle_workers.append(worker)

    def interrupt_jobs(self) -> None:
        """Make the active runs save a checkpoint and stop, and start no other."""
        with self._lock:
            self._is_interrupted = True
            for worker in self._gpu_ids_by_worker:
                worker.request_exit()

    def close(self) -> None:
        """Kill the workers that have not exited."""
        with self._lock:
            for worker in list(self._gpu_ids_by_worker):
                self._remove_worker(worker)

    def _acquire_worker(self, gpu_id: str | None) -> WorkerProcess:
        """Return an idle worker for `gpu_id`, or a new one: CUDA reads the variable only once."""
        for worker in self._idle_workers:
            if self._gpu_ids_by_worker[worker] == gpu_id and worker.process.poll() is None:
                self._idle_workers.remove(worker)
                return worker
        if len(self._gpu_ids_by_worker) == self._max_workers:
            self._remove_worker(self._idle_workers.pop(0))
        gpu_variables = {} if gpu_id is None else {VISIBLE_GPUS_VARIABLE: gpu_id}
        worker = WorkerProcess(JobHandler, self._thread_variables | gpu_variables)
        self._gpu_ids_by_worker[worker] = gpu_id
        return worker

    def _remove_worker(self, worker: WorkerProcess) -> None:
        del self._gpu_ids_by_worker[worker]
        worker.wait_or_kill(timeout_seconds=0)  # first, since a thread may be reading its pipe
        worker.close_pipes()


class JobHandler(InterruptibleHandler):
    """A worker's request handler."""

    run_job = staticmethod(run_job)

    def close(self) -> None:
        """Exit immediately: all files are written, and unloading torch is slow."""
        os._exit(0)
