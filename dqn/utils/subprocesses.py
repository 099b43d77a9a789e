"""Calling the methods of an object in a subprocess.

Unlike with `multiprocessing`, the subprocess neither runs the user's script again nor inherits its
threads and locks. Pickles pass only between a process and the children that it started.
"""

import _thread
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pkgutil import resolve_name
from typing import IO, Any, cast

from dqn.utils.errors import UsageError
from dqn.utils.imports import get_working_directory_entry

STOP_SIGNALS = [
    getattr(signal, name)
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR2", "SIGBREAK")  # no platform has all
    if hasattr(signal, name)
]
_WORKER_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from dqn.utils.subprocesses import serve_requests; serve_requests()"
)

type _Request = tuple[str, tuple[object, ...]]  # a method's name and its arguments


class InterruptibleHandler:
    """A handler whose current call ends as by SIGTERM when the parent closes the pipe or exits.

    No signal is sent between processes, since on Windows that kills a process without notice.
    """


class WorkerError(RuntimeError):
    """An exception was raised in a worker process. The message is its traceback."""


class WorkerProcess:
    """A subprocess that holds one instance of `handler_class` and calls its methods on request.

    The instance is created without arguments, and its `close` method is called at exit.
    """

    def __init__(
        self, handler_class: type, environment_variables: Mapping[str, str] | None = None
    ) -> None:
        handler_name = f"{handler_class.__module__}:{handler_class.__qualname__}"
        import_paths = [*map(str, sys.path), get_working_directory_entry()]
        self.process = subprocess.Popen(
            [sys.executable, "-c", _WORKER_PROGRAM, handler_name, *import_paths],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | dict(environment_variables or {}),
            # Ctrl-C reaches only the parent, which decides how to stop.
            process_group=0,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),  # for Windows
        )
        self._requests = cast(IO[bytes], self.process.stdin)
        self._responses = cast(IO[bytes], self.process.stdout)

    def send_request(self, method_name: str, *arguments: object) -> None:
        """Start a call of the handler's method, without waiting for its result."""
        with suppress(OSError):  # `receive_response` reports that the process died
            pickle.dump((method_name, arguments), self._requests)
            self._requests.flush()

    def receive_response(self) -> Any:
        """Wait for the oldest pending call, and return its result or raise its exception."""
        try:
            response = pickle.load(self._responses)
        except (EOFError, pickle.UnpicklingError) as error:
            exit_status = self.process.wait()
            raise UsageError(f"A worker process died, with exit status {exit_status}.") from error
        if isinstance(response, Exception):
            raise response
        return response

    def request_exit(self) -> None:
        """Make the worker exit after its current call, which an `InterruptibleHandler` aborts."""
        with suppress(OSError):
            self._requests.close()

    def close_pipes(self) -> None:
        """Call `request_exit`, and discard the pending responses."""
        self.request_exit()
        self._responses.close()

    def wait_or_kill(self, timeout_seconds: float) -> None:
        """Wait for the worker to exit, and kill it after `timeout_seconds`."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout_seconds)
        self.process.kill()
        self.process.wait()


def serve_requests() -> None:
    """Run the worker's side of `WorkerProcess`, until the parent closes the pipes or dies."""
    requests = _read_requests(os.fdopen(os.dup(0), "rb"))
    responses = os.fdopen(os.dup(1), "wb")
    # The user's code must neither read the requests nor print into the responses.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    handler = resolve_name(sys.argv[1])()
    if isinstance(handler, InterruptibleHandler):
        requests = _interrupt_after_last(requests)
    with suppress(OSError, KeyboardInterrupt), responses:  # a closed pipe is EINVAL on Windows
        for method_name, arguments in requests:
            try:
                response = pickle.dumps(getattr(handler, method_name)(*arguments))
            except UsageError as error:
                response = pickle.dumps(error)
            except Exception:
                response = pickle.dumps(WorkerError(traceback.format_exc()))
            responses.write(response)
            responses.flush()
    handler.close()


def _read_requests(pipe: IO[bytes]) -> Iterator[_Request]:
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(pipe)


def _interrupt_after_last(requests: Iterator[_Request]) -> Iterator[_Request]:
    """Yield `requests`, which a thread reads. When they end, it simulates a SIGTERM."""
    pending_requests: queue.SimpleQueue[_Request | None] = queue.SimpleQueue()

    def forward_requests() -> None:
        try:
            for request in requests:
                pending_requests.put(request)
        finally:
            _thread.interrupt_main(signal.SIGTERM)
            pending_requests.put(None)  # wakes the main thread if it is idle

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.Thread(target=forward_requests, daemon=True).start()
    yield from iter(pending_requests.get, None)
