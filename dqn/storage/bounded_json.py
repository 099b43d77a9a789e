"""Reading and writing JSON in archives, without letting a small file exhaust the memory."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

from dqn.utils.memory import require_memory

# A member may exceed one of these two limits, but not both.
MAX_UNCHECKED_MEMBER_BYTES = 2**28
MAX_COMPRESSION_RATIO = 100

COMPRESSION_LEVEL = 1
READ_CHUNK_BYTES = 2**20
# The approximate sizes of a parsed item, list and dict, by the character that each one implies.
PARSED_BYTES_BY_CHARACTER = {",": 32, "[": 64, "{": 192}


def write_json_member(archive: zipfile.ZipFile, name: str, content: object) -> None:
    """Add `content` to `archive`, uncompressed if `check_member_sizes` might refuse it."""
    data = json.dumps(content).encode()
    compression = zipfile.ZIP_DEFLATED
    if len(data) > MAX_UNCHECKED_MEMBER_BYTES:
        compressed_size = len(zlib.compress(data, COMPRESSION_LEVEL, wbits=-zlib.MAX_WBITS))
        if _is_disproportionate(len(data), compressed_size):
            compression = zipfile.ZIP_STORED
    archive.writestr(name, data, compression, COMPRESSION_LEVEL)


def check_member_sizes(archive: zipfile.ZipFile) -> None:
    """Raise `BadZipFile` if a member would inflate out of proportion. No member is read."""
    archive_size = Path(str(archive.filename)).stat().st_size
    for member in archive.infolist():
        # For the other methods, zipfile does not limit the output of a single read.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise zipfile.BadZipFile(
                f"{member.filename!r} has the unsupported compression method {member.compress_type}"
            )
        compressed_size = min(member.compress_size, archive_size)
        if _is_disproportionate(member.file_size, compressed_size):
            raise zipfile.BadZipFile(
                f"{member.filename!r} would inflate from {compressed_size:,} to "
                f"{member.file_size:,} bytes, more than {MAX_COMPRESSION_RATIO} times"
            )


def read_json_member(archive: zipfile.ZipFile, name: str) -> Any:
    """Return the parsed member `name`, or raise `UsageError` if it does not fit in memory."""
    description = f"{name} in {archive.filename}"
    require_memory(2 * archive.getinfo(name).file_size, description)  # as bytes and as text
    data = bytearray()
    with archive.open(name) as member:
        # A single `read()` would inflate a whole stream whose header understates its size.
        while chunk := member.read(READ_CHUNK_BYTES):
            data += chunk
    text = data.decode()
    data.clear()
    return parse_json(text, description)


def parse_json(text: str, description: str) -> Any:
    """Return the parsed `text`, or raise a `UsageError` with `description` if it is too large."""
    object_bytes = sum(
        text.count(character) * size for character, size in PARSED_BYTES_BY_CHARACTER.items()
    )
    require_memory(len(text) + object_bytes, description)
    return json.loads(text)


def _is_disproportionate(size: int, compressed_size: int) -> bool:
    return size > max(MAX_UNCHECKED_MEMBER_BYTES, MAX_COMPRESSION_RATIO * compressed_size)
