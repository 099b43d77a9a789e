"""Checkpoints: a zip archive with everything that a run needs to continue."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from zstandard import ZstdError

from dqn.core.state import Stateful
from dqn.storage.bounded_json import check_member_sizes, read_json_member, write_json_member
from dqn.storage.import_policy import Allow
from dqn.storage.metadata import MALFORMED_DATA_ERRORS, RunMetadata, decode_metadata
from dqn.storage.migrations import migrate_checkpoint_state
from dqn.storage.state_decoder import StateDecoder
from dqn.storage.state_encoder import StateEncoder
from dqn.utils.errors import UsageError
from dqn.utils.files import write_atomically

METADATA_MEMBER = "about.json"
STATE_MEMBER = "state.json"
_CORRUPTED_ARCHIVE_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    ZstdError,
    EOFError,
    OSError,
    NotImplementedError,
)


def write_checkpoint(path: Path, metadata: Mapping[str, object], root: Stateful) -> None:
    """Atomically write `metadata` and the state of the object graph that starts at `root`."""
    with write_atomically(path) as file, zipfile.ZipFile(file, "w") as archive:
        try:
            state = StateEncoder(archive).encode(root)
        except RecursionError as error:
            raise UsageError(
                "The agent's attributes are nested too deeply for a checkpoint. Add the deeply "
                "nested attribute to its class's `rebuilt` tuple, or set checkpoints=false."
            ) from error
        for name, content in ((STATE_MEMBER, state), (METADATA_MEMBER, metadata)):
            write_json_member(archive, name, content)


def read_checkpoint_metadata(path: Path, allow: Allow) -> RunMetadata:
    """Return a checkpoint's metadata, without reading its arrays."""
    with _open_checkpoint(path) as archive:
        return decode_metadata(read_json_member(archive, METADATA_MEMBER), path, allow)


def restore_checkpoint(path: Path, root: Stateful, device: object) -> None:
    """Load the saved state into the newly constructed `root`, whose agent is on `device`."""
    with _open_checkpoint(path) as archive:
        version = read_json_member(archive, METADATA_MEMBER)["format_version"]
        state = migrate_checkpoint_state(read_json_member(archive, STATE_MEMBER), version)
        StateDecoder(archive, device).restore(state, root, "run")


@contextmanager
def _open_checkpoint(path: Path) -> Iterator[zipfile.ZipFile]:
    """Yield the archive, and turn errors that its content causes into `UsageError`."""
    try:
        with zipfile.ZipFile(path) as archive:
            check_member_sizes(archive)
            yield archive
    except UsageError:
        raise
    except PermissionError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    except MemoryError as error:  # under an address space limit, such as `ulimit -v`
        raise UsageError(f"{path} needs more memory than is available.") from error
    except _CORRUPTED_ARCHIVE_ERRORS as error:
        raise UsageError(f"{path} is corrupted or truncated ({error}).") from error
    except MALFORMED_DATA_ERRORS as error:
        raise UsageError(
            f"{path} is corrupted, or does not match the classes that it was saved from "
            f"({type(error).__name__}: {error})."
        ) from error
