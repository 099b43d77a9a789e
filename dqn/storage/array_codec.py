"""Streaming arrays and tensors to and from a checkpoint's zip archive, in chunks.

Each large array is one Zstandard stream. That shrinks Atari frames about a hundredfold, faster than
a disk could write them uncompressed. The archive's checksums cover all content.
"""

import base64
import math
import sys
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np
import zstandard

if TYPE_CHECKING:
    from torch import Tensor

CHUNK_BYTES = 2**22
MAX_INLINE_BYTES = 512  # a smaller array is stored in the JSON itself

type ArrayOrTensor = np.ndarray | Tensor


def is_tensor(value: object) -> "TypeGuard[Tensor]":
    """Return whether `value` is a torch tensor, without importing torch."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def write_array(archive: zipfile.ZipFile, array: ArrayOrTensor) -> dict[str, object]:
    """Store an array or a tensor, and return the JSON entry that describes it."""
    rows = _get_row_view(array)
    dtype = _convert_to_numpy(rows[:0]).dtype
    entry = {"dtype": dtype.descr if dtype.names else dtype.str, "shape": list(array.shape)}
    if math.prod(array.shape) * dtype.itemsize <= MAX_INLINE_BYTES:
        return {**entry, "base64": base64.b64encode(_convert_to_numpy(rows).tobytes()).decode()}
    member_name = f"arrays/{len(archive.filelist)}.zst"
    with (
        archive.open(member_name, "w", force_zip64=True) as member,
        zstandard.ZstdCompressor(level=1).stream_writer(member, closefd=False) as stream,
    ):
        for chunk_slice in _iterate_chunk_slices(rows.shape, dtype):
            chunk = np.ascontiguousarray(_convert_to_numpy(rows[chunk_slice]))
            stream.write(_get_byte_view(chunk))
    return {**entry, "file": member_name}


def read_array_into(
    archive: zipfile.ZipFile, entry: Mapping[str, Any], destination: ArrayOrTensor
) -> None:
    """Copy the stored array that `entry` describes into `destination`, of equal dtype and shape."""
    rows = _get_row_view(destination)
    saved_dtype_and_shape = (parse_dtype(entry), list(entry["shape"]))
    expected_dtype_and_shape = (_convert_to_numpy(rows[:0]).dtype, list(destination.shape))
    if saved_dtype_and_shape != expected_dtype_and_shape:
        raise ValueError(
            f"a saved array has dtype and shape {saved_dtype_and_shape}, "
            f"not {expected_dtype_and_shape}"
        )
    for chunk_slice, chunk in _read_chunks(archive, entry):
        rows[chunk_slice] = (
            sys.modules["torch"].from_numpy(chunk) if is_tensor(destination) else chunk
        )


def compute_read_bytes(entry: Mapping[str, Any]) -> int:
    """Return the bytes needed to read `entry` into a new array, with the row that is buffered."""
    row_count, *row_shape = entry["shape"] or [1]
    return (row_count + 1) * math.prod(row_shape) * parse_dtype(entry).itemsize


def parse_dtype(entry: Mapping[str, Any]) -> np.dtype[Any]:
    """Return the NumPy dtype of a JSON entry. Object dtypes are rejected, as they hold pointers."""
    description = entry["dtype"]
    dtype = np.dtype(description if isinstance(description, str) else list(map(tuple, description)))
    if dtype.hasobject:
        raise zipfile.BadZipFile(f"the array dtype {dtype} holds Python objects")
    return dtype


def _read_chunks(
    archive: zipfile.ZipFile, entry: Mapping[str, Any]
) -> Iterator[tuple[slice, np.ndarray]]:
    dtype = parse_dtype(entry)
    shape = entry["shape"] or [1]
    if "base64" in entry:
        content = bytearray(base64.b64decode(entry["base64"]))
        yield slice(None), np.frombuffer(content, dtype).reshape(shape)
        return
    with archive.open(entry["file"]) as member:
        stream = zstandard.ZstdDecompressor().stream_reader(member, closefd=False)
        for chunk_slice in _iterate_chunk_slices(shape, dtype):
            chunk = np.empty((chunk_slice.stop - chunk_slice.start, *shape[1:]), dtype)
            if stream.readinto(_get_byte_view(chunk)) != chunk.nbytes:
                raise zipfile.BadZipFile(f"{entry['file']} has too few bytes for the shape {shape}")
            yield chunk_slice, chunk
        if stream.read(1):
            raise zipfile.BadZipFile(f"{entry['file']} has too many bytes for the shape {shape}")
        while member.read(CHUNK_BYTES):  # zipfile verifies the checksum at the end of the member
            pass


def _get_row_view(array: Any) -> Any:
    """Return a view with at least one axis, and with bfloat16 as int16, which NumPy can hold."""
    if is_tensor(array):
        torch = sys.modules["torch"]
        array = array.detach()
        if array.dtype == torch.bfloat16:
            array = array.view(torch.int16)
    return array if array.ndim else array[None]


def _convert_to_numpy(array: ArrayOrTensor) -> np.ndarray:
    return array.cpu().numpy() if is_tensor(array) else np.asarray(array)


def _iterate_chunk_slices(shape: Sequence[int], dtype: np.dtype[Any]) -> Iterator[slice]:
    row_bytes = math.prod(shape[1:]) * dtype.itemsize
    rows_per_chunk = max(1, CHUNK_BYTES // row_bytes)
    for start in range(0, shape[0], rows_per_chunk):
        yield slice(start, min(start + rows_per_chunk, shape[0]))


def _get_byte_view(array: np.ndarray) -> memoryview:
    return array.reshape(-1).view(np.uint8).data
