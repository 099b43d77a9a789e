"""Creating and locking a run's directory, and the names of its files."""

import itertools
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dqn.config.schema import Config
from dqn.config.yaml_io import format_yaml
from dqn.utils.errors import UsageError
from dqn.utils.files import get_temporary_path, report_write_errors, write_atomically

BEST_POLICY_FILE = "best.safetensors"
CHECKPOINT_FILE = "checkpoint.zip"
CONFIG_FILE = "config.yaml"
CURVES_FILE = "curves.csv"
LOCK_FILE = ".lock"
POLICY_FILE = "agent.safetensors"
PROVENANCE_FILE = "provenance.json"
SUMMARY_FILE = "summary.json"
DEFAULT_RUNS_DIRECTORY = Path("runs")


class RunLockedError(UsageError):
    """Another process holds the lock of the run directory."""


@contextmanager
def create_run_directory(config: Config) -> Iterator[Path]:
    """Yield a new, locked run directory that holds config.yaml. No two runs get the same one."""
    run_dir = config.run.run_dir
    with report_write_errors(Path(run_dir or DEFAULT_RUNS_DIRECTORY)):
        directory = Path(run_dir).expanduser() if run_dir else _create_unique_directory(config)
        directory.mkdir(parents=True, exist_ok=True)
        _check_is_empty(directory)
    with lock_run_directory(directory):
        _check_is_empty(directory)  # another run may have used it before the lock was taken
        _write_config(directory, config)
        yield directory


def mark_run_unfinished(directory: Path, config: Config) -> None:
    """Write the config of a resumed run, and delete its outdated summary.json."""
    _write_config(directory, config)
    (directory / SUMMARY_FILE).unlink(missing_ok=True)


@contextmanager
def lock_run_directory(directory: Path) -> Iterator[None]:
    """Hold the directory's lock. The operating system releases it if the process is killed."""
    import filelock  # slow to import

    lock = filelock.FileLock(directory / LOCK_FILE)
    with report_write_errors(directory):
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout as error:
            raise RunLockedError(f"{directory} is in use by a run that is in progress.") from error
    try:
        yield
    finally:
        lock.release()


def check_output_path(path: Path, suffixes: tuple[str, ...]) -> None:
    """Raise `UsageError` if `path` is not a valid output file, before any work is done for it."""
    if path.suffix.lower() not in suffixes:
        raise UsageError(f"{path} must end in one of {', '.join(suffixes)}.")
    if path.name == CURVES_FILE and (path.parent / CONFIG_FILE).exists():
        raise UsageError(f"{path} belongs to a run and would be overwritten. Choose another name.")
    if not path.parent.is_dir():
        raise UsageError(f"Cannot write {path}: there is no directory {path.parent}.")


def suggest_run_directory(parent: Path, file_name: str) -> str:
    """Return a sentence that suggests the newest run in `parent` with `file_name`, if any."""
    files = sorted(parent.glob(f"*/{file_name}"), key=os.path.getmtime)
    return f" Did you mean {files[-1].parent}?" if files else ""


def _write_config(directory: Path, config: Config) -> None:
    with write_atomically(directory / CONFIG_FILE) as file:
        file.write(format_yaml(config.to_dict()).encode())


def _check_is_empty(directory: Path) -> None:
    ignored_paths = (directory / LOCK_FILE, get_temporary_path(directory / CONFIG_FILE))
    if any(path not in ignored_paths for path in directory.iterdir()):
        hint = "Change run_dir"
        if (directory / CONFIG_FILE).exists():
            hint += f", or continue that run with resume={directory}"
        raise UsageError(f"{directory} is not empty, and runs never overwrite files. {hint}.")


def _create_unique_directory(config: Config) -> Path:
    label = re.sub(r"[^\w-]", "-", f"{config.env_label}_{config.agent_name}")
    name = f"{label}_seed{config.run.seed}_{time.strftime('%Y%m%d-%H%M%S')}"
    DEFAULT_RUNS_DIRECTORY.mkdir(exist_ok=True)
    directory = DEFAULT_RUNS_DIRECTORY / name
    for attempt in itertools.count(2):
        try:
            directory.mkdir()
            break
        except FileExistsError:
            directory = DEFAULT_RUNS_DIRECTORY / f"{name}_{attempt}"
    return directory
