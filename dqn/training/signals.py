"""Deferring Ctrl-C and SIGTERM until the run is between two steps, where it can be saved."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import perf_counter
from types import FrameType, TracebackType
from typing import Any, Self

from dqn.utils.subprocesses import STOP_SIGNALS

DEBOUNCE_SECONDS = 1.0  # `make` and `timeout` forward signals, so one often arrives twice


class SignalHandler:
    """A context in which the `STOP_SIGNALS` raise `KeyboardInterrupt`.

    On exit, a received signal is passed to its previous handler. While `is_deferring`, the first
    signal is only recorded, and a later SIGINT raises immediately. Other later signals are ignored:
    Slurm sends several before it kills a job, and they must not abort the save.
    """

    def __init__(self) -> None:
        self.received_signal: int | None = None
        self.is_deferring = False
        self.raised_at_safe_point = False  # whether an exception escaped `allow_interrupt`
        self._last_signal_time = 0.0
        self._previous_handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in STOP_SIGNALS:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):  # nohup ignores SIGHUP
                    self._previous_handlers[number] = signal.signal(number, self._handle_signal)
        return self

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        for number, handler in self._previous_handlers.items():
            signal.signal(number, handler)
        if self.received_signal is None:
            return
        handler = self._previous_handlers[self.received_signal]
        if error and handler is signal.default_int_handler:  # it would only raise KeyboardInterrupt
            return
        if handler == signal.SIG_DFL:  # it ends the process before the error's notes are printed
            with suppress(OSError):
                print(*getattr(error, "__notes__", ["Stopped."]), sep="\n", file=sys.stderr)
                sys.stdout.flush()
        signal.raise_signal(self.received_signal)

    @contextmanager
    def allow_interrupt(self) -> Iterator[None]:
        """Raise `KeyboardInterrupt` on a deferred or new signal. The body must be repeatable."""
        self.raised_at_safe_point = True
        try:
            self.is_deferring = False
            if self.received_signal is not None:
                raise KeyboardInterrupt
            yield
        finally:
            self.is_deferring = True
        self.raised_at_safe_point = False

    def _handle_signal(self, number: int, frame: FrameType | None) -> None:
        if self.received_signal is None:
            self.received_signal = number
            self._last_signal_time = perf_counter()
            if not self.is_deferring:
                raise KeyboardInterrupt
        elif number == signal.SIGINT and perf_counter() > self._last_signal_time + DEBOUNCE_SECONDS:
            self._last_signal_time = perf_counter()
            raise KeyboardInterrupt
