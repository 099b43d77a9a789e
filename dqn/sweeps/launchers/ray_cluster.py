"""Executing jobs on a running Ray cluster.

This module never starts a cluster: a Ray head opens ports on which anyone can execute code, and it
queries the cloud providers' metadata addresses even when usage reporting is disabled.
"""

import logging
import math
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import ray
from ray.exceptions import OutOfMemoryError, RayError, RayTaskError, TaskCancelledError

from dqn.sweeps.job import Job, JobFuture, run_job
from dqn.sweeps.planning import PlannedRun
from dqn.sweeps.resources import estimate_resources
from dqn.sweeps.settings import SweepSettings
from dqn.utils.errors import UsageError
from dqn.utils.hardware import VISIBLE_GPUS_VARIABLE

MAX_RETRIES = 10  # after a worker or its node dies; a run that raises an exception is not retried
MAX_OUT_OF_MEMORY_RETRIES = 2  # after Ray's memory monitor kills the worker
POLL_SECONDS = 0.05
CANCEL_TIMEOUT_SECONDS = 60


@dataclass
class Task:
    """A job with its Ray options, and the outcome of its attempts."""

    job: Job
    options: dict[str, Any]
    crash_count: int = 0
    out_of_memory_count: int = 0
    is_done: bool = False
    error: Exception | None = None


class TaskQueue:
    """Keeps up to `max_active_count` tasks submitted, and retries those that are killed.

    Ray's own retries are disabled, since it retries an out-of-memory task without limit.
    """

    def __init__(self, tasks: Sequence[Task], max_active_count: int) -> None:
        self._remote_function = ray.remote(max_retries=0)(run_job)
        self._max_active_count = max_active_count
        self._queued_tasks = deque(tasks)
        self._active_tasks: dict[ray.ObjectRef, Task] = {}
        self._poll_time = -math.inf

    def poll_tasks(self) -> None:
        """Record the outcomes of the tasks that have ended, and submit the next ones."""
        if time.monotonic() < self._poll_time + POLL_SECONDS:
            return
        for reference in self._wait_for_active_tasks(timeout_seconds=0):
            self._record_outcome(self._active_tasks.pop(reference), reference)
        while self._queued_tasks and len(self._active_tasks) < self._max_active_count:
            task = self._queued_tasks.popleft()
            reference = self._remote_function.options(**task.options).remote(task.job)
            self._active_tasks[reference] = task
        self._poll_time = time.monotonic()

    def cancel_tasks(self) -> None:
        """Interrupt the active tasks, and wait for their runs to save a checkpoint."""
        for reference in self._active_tasks:
            ray.cancel(reference)  # sends SIGINT
        self._wait_for_active_tasks(CANCEL_TIMEOUT_SECONDS)

    def _wait_for_active_tasks(self, timeout_seconds: float) -> list[ray.ObjectRef]:
        """Return the references of the tasks that end within `timeout_seconds`."""
        references = list(self._active_tasks)
        if not references:
            return []
        return ray.wait(references, num_returns=len(references), timeout=timeout_seconds)[0]

    def _record_outcome(self, task: Task, reference: ray.ObjectRef) -> None:
        should_retry = False
        try:
            task.error = ray.get(reference)
        except (RayTaskError, TaskCancelledError) as error:
            task.error = error
        except OutOfMemoryError:
            task.out_of_memory_count += 1
            should_retry = task.out_of_memory_count <= MAX_OUT_OF_MEMORY_RETRIES
            task.error = UsageError(
                f"Ray killed the run {task.out_of_memory_count} times because its node was out of "
                f"memory. Set sweep.memory_gb above {task.options['memory'] / 1e9:,.1f}."
            )
        except RayError as error:
            task.crash_count += 1
            should_retry = task.crash_count <= MAX_RETRIES
            task.error = error
        if should_retry:
            self._queued_tasks.appendleft(task)
        else:
            task.is_done = True


class RayFuture(NamedTuple):
    """The `JobFuture` of a task. Polling it advances the whole queue."""

    task: Task
    queue: TaskQueue

    def done(self) -> bool:
        self.queue.poll_tasks()
        return self.task.is_done

    def result(self) -> UsageError | None:
        if self.task.error is not None:
            raise self.task.error
        return None


@contextmanager
def launch_jobs(
    runs: Sequence[PlannedRun], settings: SweepSettings
) -> Iterator[Sequence[JobFuture]]:
    """Execute the job of each of `runs` as a Ray task."""
    _check_gpu_is_reserved(runs, settings)
    with _connect_to_cluster():
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        _warn_if_unschedulable(nodes, settings)
        max_node_bytes = max(node.get("memory", 0) for node in nodes)
        tasks = [Task(run.job, _create_options(run, settings, max_node_bytes)) for run in runs]
        queue = TaskQueue(tasks, max_active_count=settings.jobs or len(tasks))
        try:
            yield [RayFuture(task, queue) for task in tasks]
        finally:
            queue.cancel_tasks()


def _check_gpu_is_reserved(runs: Sequence[PlannedRun], settings: SweepSettings) -> None:
    for run in runs:
        if run.config.run.device.startswith("cuda") and not settings.gpus:
            raise UsageError(
                f"device={run.config.run.device} needs sweep.gpus above 0 with sweep.launcher=ray: "
                "a run can use only a GPU that it reserves."
            )


def _create_options(
    run: PlannedRun, settings: SweepSettings, max_node_bytes: float
) -> dict[str, Any]:
    """Return the Ray options that reserve the resources of `run`."""
    memory_bytes = estimate_resources(run.config, run.env_profile, settings.memory_gb).memory_bytes
    if settings.memory_gb is None:  # an estimate must not leave a run without a node
        memory_bytes = min(memory_bytes, int(max_node_bytes))
    options: dict[str, Any] = {
        "num_cpus": settings.cpus or 1,  # Ray also sets a task's thread count from this
        "num_gpus": settings.gpus,
        "memory": memory_bytes,
    }
    if not settings.gpus:  # Ray leaves every GPU visible to such a task
        options["runtime_env"] = {"env_vars": {VISIBLE_GPUS_VARIABLE: ""}}
    return options


@contextmanager
def _connect_to_cluster() -> Iterator[None]:
    """Connect for the duration of the context, unless the caller is connected already."""
    if ray.is_initialized():
        yield
        return
    try:
        ray.init(address="auto", logging_level=logging.ERROR)
    except ConnectionError as error:
        raise UsageError(
            "sweep.launcher=ray found no cluster. Run the sweep on one of the cluster's nodes, or "
            "set RAY_ADDRESS."
        ) from error
    try:
        yield
    finally:
        ray.shutdown()


def _warn_if_unschedulable(nodes: Sequence[dict[str, float]], settings: SweepSettings) -> None:
    """Print a warning if no node has a run's resources, since Ray then waits indefinitely."""
    memory_bytes = round((settings.memory_gb or 0) * 1e9)
    resources = {"CPU": settings.cpus or 1, "GPU": settings.gpus, "memory": memory_bytes}
    required = {name: amount for name, amount in resources.items() if amount}
    if not any(all(node.get(name, 0) >= required[name] for name in required) for node in nodes):
        print(
            f"No node of the cluster has {required} for a run. Waiting for one to join.", flush=True
        )
