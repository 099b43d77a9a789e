"""Writing a TensorBoard event file.

Only TensorBoard's protobuf messages are used, since its writers are slow to import.
"""

import json
import time
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import google_crc32c
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.compat.proto.types_pb2 import DT_FLOAT
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

from dqn.utils.files import report_write_errors

HPARAMS_TAG = "_hparams_/session_start_info"
RGB_COLORSPACE = 3


class EventWriter:
    """Appends events to the open `file`, and flushes each one."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def write_header(self) -> None:
        """Start the file."""
        self._write_event(file_version="brain.Event:2")

    def write_session_start(self, first_step: int) -> None:
        """Make a running TensorBoard discard what it has read from `first_step` on."""
        self._write_event(step=first_step, session_log=SessionLog(status=SessionLog.START))

    def write_scalars(self, step: int, metrics: Mapping[str, float]) -> None:
        """Write one scalar for each tag."""
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in metrics.items()]
        self._write_event(step=step, summary=Summary(value=values))

    def write_image(self, step: int, tag: str, png: bytes, size: tuple[int, int]) -> None:
        """Write a PNG image whose `size` is (width, height)."""
        image = Summary.Image(
            width=size[0], height=size[1], colorspace=RGB_COLORSPACE, encoded_image_string=png
        )
        self._write_event(step=step, summary=Summary(value=[Summary.Value(tag=tag, image=image)]))

    def write_hparams(self, step: int, hparams: Mapping[str, object]) -> None:
        """Write a row of the HParams view. None is omitted, as a column has only one type.

        The row has no `group_name`, so TensorBoard names it by the run's path, which is unique.
        """
        plugin_data = HParamsPluginData()
        start_info = plugin_data.session_start_info
        start_info.start_time_secs = time.time()
        for key, value in hparams.items():
            if isinstance(value, bool):
                start_info.hparams[key].bool_value = value
            elif isinstance(value, int | float):
                start_info.hparams[key].number_value = value
            elif value is not None:
                text = value if isinstance(value, str) else json.dumps(value)
                start_info.hparams[key].string_value = text
        metadata = {
            "plugin_data": {"plugin_name": "hparams", "content": plugin_data.SerializeToString()}
        }
        empty_tensor = {"dtype": DT_FLOAT, "tensor_shape": {"dim": [{"size": 0}]}}
        summary_value = {"tag": HPARAMS_TAG, "metadata": metadata, "tensor": empty_tensor}
        self._write_event(step=step, summary=Summary(value=[summary_value]))

    def _write_event(self, **fields: object) -> None:
        event = Event(wall_time=time.time(), **fields).SerializeToString()
        length = len(event).to_bytes(8, "little")
        with report_write_errors(Path(self._file.name)):
            self._file.write(_append_checksum(length) + _append_checksum(event))
            self._file.flush()


def _append_checksum(data: bytes) -> bytes:
    """Return `data` followed by the masked CRC-32C that the TFRecord format requires."""
    crc = google_crc32c.value(data)
    masked_crc = ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32
    return data + masked_crc.to_bytes(4, "little")
