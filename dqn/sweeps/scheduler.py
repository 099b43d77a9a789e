"""Sharing the local machine's cores, memory and GPUs among the runs of a sweep."""

import itertools
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from dqn.sweeps.job import Job, JobFuture
from dqn.sweeps.planning import PlannedRun
from dqn.sweeps.resources import RunResources, estimate_resources
from dqn.sweeps.settings import SweepSettings
from dqn.utils.errors import UsageError
from dqn.utils.formatting import format_count
from dqn.utils.hardware import count_available_cores, list_gpu_ids
from dqn.utils.memory import get_free_memory

# Executes a job to its end on the GPU with the given id. None leaves all GPUs visible.
type JobRunner = Callable[[Job, str | None], UsageError | None]


class LocalScheduler:
    """Starts each run when it fits in memory beside the active ones, on the least used GPU.

    A run that fits beside no other is executed alone, and checks its own allocations.

    Attributes:
        worker_count: The maximum number of concurrent runs.
        thread_count: The number of threads of each run.
    """

    def __init__(self, runs: Sequence[PlannedRun], settings: SweepSettings) -> None:
        self._jobs = [run.job for run in runs]
        self._resources = [
            estimate_resources(run.config, run.env_profile, settings.memory_gb) for run in runs
        ]
        core_count = count_available_cores()
        max_workers = min(len(runs), settings.jobs or max(1, core_count // (settings.cpus or 1)))
        free_bytes = get_free_memory(include_swap=False)
        # Any worker may execute any run, and it keeps its imported modules when it is idle.
        process_bytes = max(resources.process_bytes for resources in self._resources)
        run_sizes = sorted(process_bytes + resources.data_bytes for resources in self._resources)
        fitting_count = sum(total <= free_bytes for total in itertools.accumulate(run_sizes))
        self.worker_count = max(1, min(max_workers, fitting_count))
        self.thread_count = settings.cpus or max(1, core_count // self.worker_count)
        if self.worker_count < max_workers and runs[0].config.run.progress:
            print(
                f"Memory allows {format_count(self.worker_count, 'run')} at a time: each needs at "
                f"least {run_sizes[0] / 1e9:,.1f} GB, and {free_bytes / 1e9:,.1f} GB is free. "
                "sweep.memory_gb replaces this estimate.",
                flush=True,
            )

        needs_gpus = any(resources.accepts_any_gpu for resources in self._resources)
        self._run_counts_by_gpu = dict.fromkeys(list_gpu_ids() if needs_gpus else [], 0)
        self._unreserved_bytes = free_bytes - self.worker_count * process_bytes
        self._active_count = 0
        self._is_stopped = False
        self._condition = threading.Condition()
        self._executor = ThreadPoolExecutor(self.worker_count)

    def submit_jobs(self, run_job: JobRunner) -> list[JobFuture]:
        """Queue a call of `run_job` for each run, and return their futures."""
        return [
            self._executor.submit(self._run_when_admitted, run_job, job, resources)
            for job, resources in zip(self._jobs, self._resources, strict=True)
        ]

    def cancel_queued_jobs(self) -> None:
        """Start no further job. The active ones continue."""
        self._executor.shutdown(wait=False, cancel_futures=True)
        with self._condition:
            self._is_stopped = True
            self._condition.notify_all()

    def wait_for_active_jobs(self) -> None:
        """Wait until every call of `run_job` has returned."""
        self._executor.shutdown()

    def _run_when_admitted(
        self, run_job: JobRunner, job: Job, resources: RunResources
    ) -> UsageError | None:
        with self._condition:
            self._condition.wait_for(lambda: self._is_stopped or self._can_start(resources))
            if self._is_stopped:
                return None
            gpu_id = self._select_gpu() if resources.accepts_any_gpu else None
            self._update_reservations(resources, gpu_id, run_count_change=1)
        try:
            return run_job(job, gpu_id)
        finally:
            with self._condition:
                self._update_reservations(resources, gpu_id, run_count_change=-1)
                self._condition.notify_all()

    def _can_start(self, resources: RunResources) -> bool:
        return self._active_count == 0 or resources.data_bytes <= self._unreserved_bytes

    def _select_gpu(self) -> str | None:
        return min(self._run_counts_by_gpu, key=self._run_counts_by_gpu.__getitem__, default=None)

    def _update_reservations(
        self, resources: RunResources, gpu_id: str | None, run_count_change: int
    ) -> None:
        self._active_count += run_count_change
        self._unreserved_bytes -= run_count_change * resources.data_bytes
        if gpu_id is not None:
            self._run_counts_by_gpu[gpu_id] += run_count_change
