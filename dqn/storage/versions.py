"""The version of the file formats."""

from pathlib import Path

from dqn.utils.errors import UsageError

FORMAT_VERSION = 2


class NewerFormatError(UsageError):
    """A file was saved by a newer release."""


def check_format_version(version: int, path: Path) -> None:
    """Raise `NewerFormatError` if this release cannot read format `version` of the file `path`."""
    if version > FORMAT_VERSION:
        raise NewerFormatError(
            f"{path} was saved by a newer release: its format_version is {version}, and this "
            f"release reads up to {FORMAT_VERSION}. Upgrade dqn to open it."
        )
