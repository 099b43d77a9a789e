"""Following a directory that another process may rename or move."""

import os
from contextlib import suppress
from pathlib import Path


class TrackedDirectory:
    """A directory that is identified by an open file descriptor until `close` is called.

    Windows cannot open a directory, but neither does it rename one that contains an open file.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None
        self._ancestors: list[Path] = []
        with suppress(OSError):
            self._ancestors = list(path.resolve().parents)
            self._descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_DIRECTORY", 0))

    @property
    def path(self) -> Path:
        """The directory's current path, or its last known one if it was deleted."""
        if self._descriptor is not None:
            with suppress(OSError):
                self._path = _find_path(self._descriptor, [self._path, *self._ancestors])
        return self._path

    def close(self) -> None:
        """Stop following the directory. `path` keeps its current value."""
        self._path = self.path
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


def _find_path(descriptor: int, known_paths: list[Path]) -> Path:
    """Return the path of an open directory, by ascending from it to one of `known_paths`."""
    status = os.fstat(descriptor)
    for path in known_paths:
        if _has_status(path, status):
            return path
    parent_descriptor = os.open(os.pardir, os.O_RDONLY, dir_fd=descriptor)
    try:
        with os.scandir(parent_descriptor) as entries:
            names = [
                entry.name
                for entry in entries
                if not entry.is_symlink() and _has_status(entry, status)
            ]
        if not names:
            raise FileNotFoundError(f"The directory with inode {status.st_ino} was deleted.")
        return _find_path(parent_descriptor, known_paths) / names[0]
    finally:
        os.close(parent_descriptor)


def _has_status(file: Path | os.DirEntry[str], status: os.stat_result) -> bool:
    """Return whether `file` exists and has the device and the inode of `status`."""
    try:
        return os.path.samestat(file.stat(), status)
    except OSError:
        return False
