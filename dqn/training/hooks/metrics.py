"""Writing a run's metrics to curves.csv and to TensorBoard."""

import csv
import io
import os
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from dqn.config.merge import flatten_keys
from dqn.core.state import SavedState, State
from dqn.storage.run_directory import CURVES_FILE
from dqn.training.hooks.base import Hook
from dqn.training.tensorboard_events import EventWriter
from dqn.training.trainer import Trainer
from dqn.utils.files import report_write_errors, write_atomically
from dqn.utils.tracked_directory import TrackedDirectory

CSV_HEADER = b"step,train_seconds,tag,value\r\n"
EVENT_FILE_NAME = "events.out.tfevents.{timestamp}.dqn"
# TensorBoard keeps the first hyperparameters that it reads for a run, and this name sorts first.
HPARAMS_FILE_NAME = "events.out.tfevents.0.hparams"
KEYS_HIDDEN_FROM_HPARAMS = ("run_dir", "progress", "env.layout")


class MetricsWriter(Hook):
    """Appends each log step to the log files in `run_directory`.

    A checkpoint holds the sizes of those files. A resumed run truncates them to these sizes, so
    that each step appears once.
    """

    state_key = "metrics_writer"
    event_writer: EventWriter  # available from `on_training_start` on

    def __init__(self, run_directory: TrackedDirectory) -> None:
        self._run_directory = run_directory
        self._checkpoint_file_sizes: dict[str, int] = {}

    @property
    def _csv_path(self) -> Path:
        return self._run_directory.path / CURVES_FILE

    def on_training_start(self, trainer: Trainer, exit_stack: ExitStack) -> None:
        # TensorBoard reads event files in the order of their names, even if the clock was reset.
        later_timestamps = [timestamp + 1 for timestamp in self._find_event_files().values()]
        timestamp = max([int(time.time()), *later_timestamps])
        directory = self._run_directory.path
        event_path = directory / EVENT_FILE_NAME.format(timestamp=timestamp)
        with report_write_errors(directory):
            self._truncate_files()
            self._csv_file = self._csv_path.open("ab")
            exit_stack.callback(_close_ignoring_errors, self._csv_file)
            self._event_file = event_path.open("xb")
            exit_stack.callback(_close_ignoring_errors, self._event_file)

        steps = trainer.agent.steps
        values = flatten_keys(trainer.config.to_dict())
        hparams = {key: values[key] for key in values if key not in KEYS_HIDDEN_FROM_HPARAMS}
        self.event_writer = EventWriter(self._event_file)
        self.event_writer.write_header()
        self.event_writer.write_session_start(first_step=steps + 1)
        self.event_writer.write_hparams(steps, hparams)
        if later_timestamps:  # the run is resumed, possibly with other settings
            with write_atomically(directory / HPARAMS_FILE_NAME) as file:
                hparams_writer = EventWriter(file)
                hparams_writer.write_header()
                hparams_writer.write_hparams(0, hparams)

    def on_log(self, trainer: Trainer) -> None:
        steps, metrics = trainer.agent.steps, trainer.state.metrics
        self.event_writer.write_scalars(steps, metrics)
        seconds = f"{trainer.state.train_seconds:.4f}"
        text = io.StringIO()
        csv.writer(text).writerows([steps, seconds, tag, value] for tag, value in metrics.items())
        with report_write_errors(self._csv_path):
            self._csv_file.write(text.getvalue().encode())
            self._csv_file.flush()

    def get_state(self) -> State:
        for file in (self._csv_file, self._event_file):
            os.fsync(file.fileno())  # a checkpoint must not refer to bytes that could be lost
        paths = [path for path in (self._csv_path, *self._find_event_files()) if path.exists()]
        return {"file_sizes": {path.name: path.stat().st_size for path in paths}}

    def set_state(self, state: SavedState) -> None:
        self._checkpoint_file_sizes = {
            name: int(size) for name, size in state["file_sizes"].items()
        }

    def _truncate_files(self) -> None:
        """Remove what was logged after the checkpoint, and start curves.csv if it is new."""
        file_sizes = self._checkpoint_file_sizes
        content = _read_prefix(self._csv_path, file_sizes.get(CURVES_FILE, 0))
        complete_rows = content[: content.rfind(b"\n") + 1]
        with write_atomically(self._csv_path) as file:
            file.write(complete_rows or CSV_HEADER)
        for path in self._find_event_files():
            if path.name not in file_sizes:
                path.unlink()
            elif path.stat().st_size > file_sizes[path.name]:
                with write_atomically(path) as file:
                    file.write(_read_prefix(path, file_sizes[path.name]))

    def _find_event_files(self) -> dict[Path, int]:
        """Return a dict from the path of each event file that this class wrote to its timestamp."""
        paths = self._run_directory.path.glob(EVENT_FILE_NAME.format(timestamp="*"))
        timestamps = {path: path.name.split(".")[3] for path in paths}
        return {path: int(text) for path, text in timestamps.items() if text.isdecimal()}


def _read_prefix(path: Path, byte_count: int) -> bytes:
    return path.read_bytes()[:byte_count] if path.is_file() else b""


def _close_ignoring_errors(file: BinaryIO) -> None:
    with suppress(OSError):  # every write was flushed, so a full disk has been reported already
        file.close()
