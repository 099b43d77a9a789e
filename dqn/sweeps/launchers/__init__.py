"""The launchers, which execute a sweep's jobs. Each module defines `launch_jobs`."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from dqn.sweeps.job import JobFuture
from dqn.sweeps.planning import PlannedRun
from dqn.sweeps.settings import SweepSettings
from dqn.utils.errors import require_extra

# The context manager submits the jobs and yields a future for each one. An early exit cancels them.
type Launcher = Callable[
    [Sequence[PlannedRun], SweepSettings], AbstractContextManager[Sequence[JobFuture]]
]


def import_launcher(name: str) -> Launcher:
    """Return the launcher for `sweep.launcher=name`. Ray and submitit are optional dependencies."""
    if name == "local":
        from dqn.sweeps.launchers import local

        return local.launch_jobs
    if name == "ray":
        with require_extra("ray"):
            from dqn.sweeps.launchers import ray_cluster

        return ray_cluster.launch_jobs
    with require_extra("slurm"):
        from dqn.sweeps.launchers import slurm, submitit_local

    return slurm.launch_jobs if name == "slurm" else submitit_local.launch_jobs
