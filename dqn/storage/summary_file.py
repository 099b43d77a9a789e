"""Reading and writing summary.json, whose presence marks a finished run."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dqn.storage.run_directory import SUMMARY_FILE
from dqn.storage.versions import FORMAT_VERSION, check_format_version
from dqn.utils.errors import UsageError
from dqn.utils.files import write_atomically


def write_summary(run_directory: Path, results: Mapping[str, object]) -> dict[str, Any]:
    """Write `results` and the format version to summary.json, and return what was written."""
    summary = {**results, "format_version": FORMAT_VERSION}
    with write_atomically(run_directory / SUMMARY_FILE) as file:
        file.write(json.dumps(summary, indent=2).encode())
    return summary


def read_summary(run_directory: Path) -> dict[str, Any]:
    """Return a run's summary, or raise `UsageError` if it is missing, corrupted or too new."""
    path = run_directory / SUMMARY_FILE
    try:
        summary = json.loads(path.read_bytes())
        check_format_version(summary["format_version"], path)
        return summary | {"steps": int(summary["steps"])}
    except UsageError:
        raise
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    except (KeyError, OverflowError, TypeError, ValueError) as error:
        raise UsageError(
            f"{path} is corrupted. Delete it, and resume the run to rewrite it."
        ) from error
