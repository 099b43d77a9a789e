"""Helpers for the tests that measure memory, mock an executable or receive a signal."""

import mmap
import signal
from contextlib import contextmanager
from pathlib import Path

from tests.helpers import StepCounterEnv


class LargeEnv(StepCounterEnv):
    """Holds 16.8 MB in its own memory mapping, so that the allocator cannot reuse freed memory."""

    def __init__(self):
        super().__init__()
        self.buffer = mmap.mmap(-1, 2**24)
        self.buffer[:: mmap.PAGESIZE] = bytes(2**24 // mmap.PAGESIZE)


def write_script(path, body):
    """Write an executable shell script."""
    Path(path).write_text(f"#!/bin/sh\n{body}\n")
    Path(path).chmod(0o755)


@contextmanager
def install_signal_handler(number, handler):
    """Set the handler of the signal `number`, and restore the previous one afterward."""
    previous_handler = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, previous_handler)
