"""Waiting for the runs of a sweep, and showing their progress.

Progress is read from the run directories, so it works in the same way with every launcher.
"""

import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from dqn.storage.run_directory import CURVES_FILE, SUMMARY_FILE
from dqn.sweeps.job import JobFuture
from dqn.sweeps.planning import PlannedRun
from dqn.utils.progress_bar import ProgressBar, get_refresh_interval

MIN_POLL_SECONDS = 0.1
MAX_POLL_SECONDS = 2.0
SLEEP_TO_POLL_RATIO = 50  # limits the CPU time spent polling many run directories
CURVES_TAIL_BYTES = 256  # enough for the last complete row


def wait_for_runs(
    runs: Sequence[PlannedRun], futures: Sequence[JobFuture], show_progress: bool
) -> dict[str, str]:
    """Wait until all `futures` are done. Return a dict from failed run directory to error."""
    active_runs = list(zip(runs, futures, strict=True))
    errors = {}
    with ProgressBar(
        total=len(runs),
        disable=not show_progress,
        dynamic_ncols=True,
        bar_format="{percentage:3.0f}%|{bar}| {desc}{elapsed}",
        miniters=0,
        mininterval=get_refresh_interval(),
    ) as progress_bar:
        while active_runs:
            poll_start_time = time.perf_counter()
            ended_runs = [(run, future) for run, future in active_runs if future.done()]
            for run, future in ended_runs:
                active_runs.remove((run, future))
                run_directory = run.job.run_directory
                if message := _get_error_message(future, run_directory):
                    errors[str(run_directory)] = message
                    report_failure(run_directory.name, message)
            if show_progress:
                _update_progress_bar(progress_bar, [run for run, _ in active_runs], len(errors))
            if active_runs:
                sleep_seconds = SLEEP_TO_POLL_RATIO * (time.perf_counter() - poll_start_time)
                time.sleep(max(MIN_POLL_SECONDS, min(MAX_POLL_SECONDS, sleep_seconds)))
    return errors


def report_failure(run_name: str, message: str) -> None:
    """Print the error `message` of a run to stderr, above any progress bar."""
    ProgressBar.write(f"{run_name} failed: {message}", sys.stderr)


def _get_error_message(future: JobFuture, run_directory: Path) -> str | None:
    """Return the error message of a job that has ended, or None if it succeeded."""
    error: Exception | None
    try:
        error = future.result()
    except Exception as raised_error:
        error = raised_error
    if error is not None:
        return "\n".join([str(error).strip() or repr(error), *getattr(error, "__notes__", [])])
    # Unlike `exists`, listing the directory refreshes the cache of a network file system.
    if not run_directory.is_dir() or run_directory / SUMMARY_FILE not in run_directory.iterdir():
        return (
            f"The job succeeded, but this node has no {run_directory / SUMMARY_FILE}. run_dir must "
            "be on a file system that all nodes share."
        )
    return None


def _update_progress_bar(
    progress_bar: ProgressBar, active_runs: Sequence[PlannedRun], failed_count: int
) -> None:
    ended_count = progress_bar.total - len(active_runs)
    progress_bar.desc = f"{ended_count - failed_count} of {progress_bar.total} finished, "
    if failed_count:
        progress_bar.desc += f"{failed_count} failed, "
    completed = ended_count + sum(_read_budget_fraction(run) for run in active_runs)
    progress_bar.update(completed - progress_bar.n)


def _read_budget_fraction(run: PlannedRun) -> float:
    """Return the fraction of `total_steps` at the run's last log step, or 0 if it is unknown."""
    total_steps = run.config.run.total_steps
    if not total_steps:
        return 0.0
    try:
        with (run.job.run_directory / CURVES_FILE).open("rb") as file:
            file_size = file.seek(0, os.SEEK_END)
            file.seek(max(0, file_size - CURVES_TAIL_BYTES))
            *_, last_row, _incomplete_row = file.read().split(b"\n")
        steps = int(last_row.partition(b",")[0])
    except (OSError, ValueError):
        return 0.0
    return min(1.0, steps / total_steps)
