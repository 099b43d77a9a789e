"""One run of a sweep, serialized so that any process that shares the file system can execute it."""

import os
import pickle
import sys
import tempfile
import time
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import cloudpickle

from dqn.config.algorithms import find_builtin_algorithm
from dqn.config.catalog import list_names
from dqn.config.schema import Config
from dqn.core.registry import get_registered_classes, register
from dqn.storage.run_directory import CONFIG_FILE, RunLockedError
from dqn.training.api import train
from dqn.utils.errors import UsageError
from dqn.utils.imports import get_working_directory_entry

LOCK_TIMEOUT_SECONDS = 20  # when a job is retried, its killed worker may still hold the lock
LOCK_POLL_SECONDS = 0.5
THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
WARM_UP_SETTINGS: dict[str, Any] = {
    "total_steps": 32,
    "num_envs": 4,
    "log_interval": 32,
    "eval.interval": 32,
    "progress": False,
    "pictures": False,
}


class Job(NamedTuple):
    """Everything that a worker process needs to start or resume one run."""

    run_directory: Path
    working_directory: Path
    command: list[str]  # the sweep's `sys.argv`, which the run records
    payload: bytes  # the pickled arguments of `train`, component classes and Gymnasium specs
    builtin_agent_name: str | None  # None for a user's agent, which gets no warm-up run
    algorithm_name: str


class JobFuture(Protocol):
    """The outcome of a job that a launcher has submitted."""

    def done(self) -> bool:
        """Return whether the job has ended."""

    def result(self) -> UsageError | None:
        """Return None if the job succeeded. Otherwise, return or raise its error."""


def create_job(run_directory: Path, raw_config: Mapping[str, object], config: Config) -> Job:
    """Return the job that calls `train(**raw_config)`. `config` is the resolved `raw_config`.

    The job includes the components and environments that the user's script has registered.
    """
    import gymnasium  # slow to import, and reporting an invalid key does not need it

    user_env_specs = {
        env_id: spec
        for env_id, spec in gymnasium.registry.items()
        if not str(spec.entry_point).startswith(("gymnasium.", "ale_py."))
    }
    try:
        payload = cloudpickle.dumps((raw_config, get_registered_classes(), user_env_specs))
    except (pickle.PicklingError, TypeError) as error:
        raise UsageError(
            f"A sweep must pickle its arguments to send them to worker processes: {error}."
        ) from error
    is_builtin_agent = config.agent_name in list_names("agent")
    return Job(
        run_directory=run_directory,
        working_directory=Path.cwd(),
        command=list(sys.argv),
        payload=payload,
        builtin_agent_name=config.agent_name if is_builtin_agent else None,
        algorithm_name=config.algorithm,
    )


def run_job(job: Job) -> UsageError | None:
    """Start the job's run, or resume it if it exists, so that a job can be retried safely.

    This is a worker's entry point: it changes the working directory, `sys.path` and the
    registries. A `UsageError` is returned, since Ray and submitit would wrap a raised one in a
    traceback.
    """
    try:
        raw_config = _prepare_process(job)
        if job.builtin_agent_name is not None:
            _warm_up_agent(job.builtin_agent_name, job.algorithm_name)
        _train_when_unlocked(raw_config, job.run_directory)
    except UsageError as error:
        return error
    return None


def _prepare_process(job: Job) -> dict[str, Any]:
    """Apply the parent's working directory and registries, and return the arguments of `train`."""
    from dqn.envs.subprocess_pool import register_parent_envs  # imports NumPy and Numba

    os.chdir(job.working_directory)
    sys.argv[:] = job.command
    working_directory_entry = get_working_directory_entry()
    if working_directory_entry not in sys.path:
        sys.path.append(working_directory_entry)
    raw_config, component_classes, user_env_specs = pickle.loads(job.payload)
    register_parent_envs(user_env_specs)
    for name, component_class in component_classes.items():
        register(name, component_class)
    return raw_config


@cache
def _warm_up_agent(agent_name: str, algorithm_name: str) -> None:
    """Train for a few steps, once per process, to compile and load the agent's Numba kernels.

    Otherwise that time would be included in the `train_seconds` of each process's first run.
    """
    agent_section: dict[str, object] = {"name": agent_name}
    algorithm = find_builtin_algorithm(algorithm_name)
    if algorithm is not None and algorithm.uses_replay:
        agent_section |= {"learning_starts": 0, "update_interval": 8}
    with tempfile.TemporaryDirectory() as run_directory:
        train(agent_section, "frozenlake", run_dir=run_directory, **WARM_UP_SETTINGS)


def _train_when_unlocked(raw_config: dict[str, Any], run_directory: Path) -> None:
    """Start or resume the run, waiting up to `LOCK_TIMEOUT_SECONDS` for its directory's lock."""
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    while True:
        arguments: dict[str, Any] = raw_config | {"run_dir": run_directory, "progress": False}
        if (run_directory / CONFIG_FILE).exists():  # its run id has identified the environment
            arguments |= {"resume": run_directory, "allow_env_change": True}
        try:
            train(**arguments)
            return
        except RunLockedError:
            if time.monotonic() > deadline:
                raise
            time.sleep(LOCK_POLL_SECONDS)
