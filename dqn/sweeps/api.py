"""`dqn.sweep`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dqn.config.algorithms import find_builtin_algorithm
from dqn.config.merge import nest_keys
from dqn.core.validation import build_settings
from dqn.storage.summary_file import read_summary
from dqn.sweeps.launchers import import_launcher
from dqn.sweeps.monitoring import report_failure, wait_for_runs
from dqn.sweeps.planning import Grid, PlannedRun, plan_sweep
from dqn.sweeps.settings import SweepSettings
from dqn.training.raw_config import load_raw_config
from dqn.utils.errors import UsageError
from dqn.utils.formatting import format_count

DEFAULT_SWEEP_DIRECTORY = "runs"


@dataclass(frozen=True)
class SweepResult:
    """The result of `dqn.sweep`.

    Attributes:
        dir: The absolute path of the directory that contains the run directories.
        finished: The absolute path of each finished run's directory, in the order of the grid.
            It includes the runs that an earlier call finished.
        failed: A dict from each failed run's directory path to its error message. An invalid
            combination has no directory, so its key is its swept values, such as "agent=dqm".
    """

    dir: Path
    finished: list[Path]
    failed: dict[str, str]


def sweep(grid: Mapping[str, Iterable[Any]], **overrides: Any) -> SweepResult:
    """Train one run for every combination of the values in `grid`, in parallel.

    The name of each run's directory ends in a digest of its config. A repeated call therefore
    skips the finished runs and resumes the unfinished ones. A run that fails is reported and does
    not stop the others.

    Args:
        grid: The values of each swept key, as in `{"agent.n_steps": [1, 3], "seed": range(5)}`,
            for at most 10,000 combinations. Every key of `train` can be swept except `run_dir`,
            `resume`, `progress`, `allow` and `callback`.
        **overrides: The arguments of `train` that all runs share, except `resume`. `run_dir` is
            the parent of the run directories, and defaults to "runs". `sweep` has the `sweep.*`
            keys, as in `sweep={"launcher": "ray", "cpus": 4}`. Classes, environment factories
            and `callback` are sent to the worker processes with cloudpickle.

    Returns:
        A `SweepResult` with the finished and the failed runs.

    Raises:
        UsageError: The grid or a `sweep.*` setting is invalid, every combination is invalid, or
            the launcher is unavailable.
    """
    fixed_values = _load_fixed_values(grid, overrides)
    settings = build_settings(SweepSettings, fixed_values.pop("sweep", {}), "sweep.")
    launch_jobs = import_launcher(settings.launcher)
    sweep_directory = Path(
        fixed_values.pop("run_dir", None) or DEFAULT_SWEEP_DIRECTORY
    ).expanduser()
    runs, errors = plan_sweep(grid, fixed_values, sweep_directory)

    unfinished_runs = [run for run in runs if not _is_finished(run)]
    # The longest runs start first, so that the sweep does not end with one core busy.
    unfinished_runs.sort(key=_estimate_cost, reverse=True)
    show_progress = runs[0].config.run.progress
    if show_progress:
        header = f"Sweeping {format_count(len(runs), 'run')} in {sweep_directory}"
        if skipped_count := len(runs) - len(unfinished_runs):
            header += f"; {skipped_count:,} already finished"
        print(header, flush=True)
    for description, message in errors.items():
        report_failure(description, message)

    if unfinished_runs:
        try:
            with launch_jobs(unfinished_runs, settings) as futures:
                errors |= wait_for_runs(unfinished_runs, futures, show_progress)
        except KeyboardInterrupt as interrupt:
            interrupt.add_note("Stopped. Run the same sweep again to resume it.")
            raise
    finished_directories = [run.job.run_directory.absolute() for run in runs if _is_finished(run)]
    return SweepResult(sweep_directory.absolute(), finished_directories, errors)


def _load_fixed_values(grid: Grid, overrides: Mapping[str, object]) -> dict[str, Any]:
    """Check the arguments of `sweep`, and return the nested values that all runs share."""
    if not isinstance(grid, Mapping):
        raise UsageError(
            "grid must map keys to lists of values, as in dqn.sweep({'seed': [0, 1]}, env='taxi'), "
            f"not {grid!r}."
        )
    if duplicate_keys := grid.keys() & overrides.keys():
        raise UsageError(
            f"{min(duplicate_keys)} is both swept and fixed. Remove it from grid or from the "
            "keyword arguments."
        )
    # If `config` is swept, each combination loads its file when the sweep is planned.
    fixed_values = nest_keys(overrides) if "config" in grid else load_raw_config(overrides)
    if "resume" in fixed_values:
        raise UsageError(
            f"A sweep does not take resume={fixed_values['resume']}. To resume a sweep, run the "
            "same command again."
        )
    return fixed_values


def _is_finished(run: PlannedRun) -> bool:
    try:
        summary = read_summary(run.job.run_directory)
    except UsageError:
        return False
    return run.has_callback or not summary.get("stopped_early")


def _estimate_cost(run: PlannedRun) -> tuple[bool, int]:
    """Return a sort key for the run's duration: whether it trains a network, then its steps."""
    algorithm = find_builtin_algorithm(run.config.algorithm)
    is_network = algorithm is not None and algorithm.representation == "network"
    return is_network, run.config.run.total_steps or 0
