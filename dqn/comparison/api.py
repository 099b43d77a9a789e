"""The public function `compare`."""

import os
import warnings
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from dqn.comparison.grouping import EnvSection, group_runs
from dqn.comparison.results_table import build_results_table
from dqn.comparison.run_results import ExcludedRuns, read_run_results
from dqn.comparison.table_formats import (
    format_csv_table,
    format_excluded_runs,
    format_markdown_tables,
    format_text_tables,
)
from dqn.storage.import_policy import Allow
from dqn.storage.run_directory import check_output_path
from dqn.utils.errors import UsageError
from dqn.utils.files import PathLike, write_atomically
from dqn.utils.formatting import format_count

type Paths = PathLike | Iterable[PathLike]

FIGURE_SUFFIXES = (".pdf", ".png", ".svg")
OUTPUT_SUFFIXES = (".html", ".csv", ".md", *FIGURE_SUFFIXES)


def compare(runs: Paths, out: Paths = (), *, allow: Allow = (), show: bool = False) -> pd.DataFrame:
    """Compare finished runs, with one row of statistics over the seeds of each config.

    Args:
        runs: One path or several. Each is a run directory, or a directory that is searched
            recursively for runs.
        out: One file or several to write, replacing existing ones. The suffix selects the format:
            `.html` for an interactive report, `.csv` or `.md` for the table, and `.pdf`, `.png` or
            `.svg` for a figure.
        allow: The modules that the runs may import for their components or environments, as a
            list or a comma-separated string. Only the policy plots of the HTML report need them.
        show: Whether to print the table and the excluded runs. Otherwise, excluded runs cause a
            warning.

    Returns:
        A DataFrame with one row for each config, sorted by environment and then by decreasing
        mean return. Its `attrs["left_out"]` maps the directory of each excluded run to the reason:
        the run is unfinished or corrupted, or it duplicates the config and seed of another.

    Raises:
        UsageError: A path is invalid, or there is no finished run.
    """
    output_paths = _convert_paths(out, "out")
    for output_path in output_paths:
        check_output_path(output_path, OUTPUT_SUFFIXES)
    results, unreadable_runs = read_run_results(_convert_paths(runs, "runs"))
    if not results:
        lines = ["There is no finished run to compare.", *format_excluded_runs(unreadable_runs)]
        raise UsageError("\n".join(lines))

    sections, duplicate_runs = group_runs(results)
    excluded_runs = unreadable_runs | duplicate_runs
    table = build_results_table(sections)
    if show:
        print(format_text_tables(sections, table, excluded_runs), flush=True)
    elif excluded_runs:
        run_count = format_count(len(excluded_runs), "run")
        warnings.warn(f"Excluded {run_count}: see the result's attrs['left_out'].", stacklevel=2)

    for output_path in output_paths:
        content = _render_output(output_path.suffix.lower(), sections, table, excluded_runs, allow)
        with write_atomically(output_path) as file:
            file.write(content)
    table.attrs["left_out"] = {str(path): reason for path, reason in excluded_runs.items()}
    return table


def _convert_paths(value: Paths | None, parameter_name: str) -> list[Path]:
    paths = [value] if isinstance(value, str | os.PathLike) else value or ()
    try:
        return [Path(path).expanduser() for path in paths]
    except TypeError as error:
        raise UsageError(
            f"{parameter_name} must be a path or a list of paths, such as run.dir or a sweep's "
            f"`finished`; got a {type(value).__name__}."
        ) from error


def _render_output(
    suffix: str,
    sections: list[EnvSection],
    table: pd.DataFrame,
    excluded_runs: ExcludedRuns,
    allow: Allow,
) -> bytes:
    """Return the content of an output file. `figure` and `page` are imported lazily."""
    if suffix in FIGURE_SUFFIXES:
        from dqn.comparison.figure import render_figure

        return render_figure(sections, suffix.removeprefix("."))
    if suffix == ".html":
        from dqn.comparison.page import render_page

        text = render_page(sections, table, excluded_runs, allow)
    elif suffix == ".csv":
        text = format_csv_table(table)
    else:
        text = format_markdown_tables(sections, table, excluded_runs)
    return text.encode(errors="replace")
