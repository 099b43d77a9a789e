"""Atomic file writes."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import BinaryIO

from dqn.utils.errors import UsageError
from dqn.utils.tracked_directory import TrackedDirectory

type PathLike = str | os.PathLike[str]


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` once it has been written and synced.

    The directory may be renamed in the meantime.
    """
    temporary_path = get_temporary_path(path)
    with report_write_errors(path), closing(TrackedDirectory(path.parent)) as directory:
        temporary_path.unlink(missing_ok=True)
        try:
            with temporary_path.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            parent = directory.path
            (parent / temporary_path.name).replace(parent / path.name)
        finally:
            (directory.path / temporary_path.name).unlink(missing_ok=True)


def get_temporary_path(path: Path) -> Path:
    """Return the path that `write_atomically` writes to before it replaces `path`."""
    # TensorBoard reads every file whose name contains "tfevents".
    return path.with_name(f".{path.name.replace('tfevents', '')}.partial")


@contextmanager
def report_write_errors(path: Path) -> Iterator[None]:
    """Turn an `OSError` into a `UsageError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from error
