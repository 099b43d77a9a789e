"""Launching a tensor function as one CUDA graph instead of a hundred small kernels."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from dqn.deep.device import to_device, to_pinned_tensor

WARM_UP_CALLS = 3  # libraries allocate workspaces in their first calls, which capture forbids
# From this version of torch, capture registers the generators that it uses, and
# `register_generator_state` only warns that it will be removed.
LAZY_REGISTRATION_VERSION = "2.14"  # `torch.__version__` compares as a version, not as text


class CudaGraph[T]:
    """Captures and replays a function with static shapes that reads nothing back to the host.

    It may draw random numbers from `generator`. Each call overwrites the previous call's result.
    """

    _result: T

    def __init__(self, device: torch.device, generator: torch.Generator) -> None:
        self._device = device
        self._graph = torch.cuda.CUDAGraph()
        if torch.__version__ < LAZY_REGISTRATION_VERSION:
            self._graph.register_generator_state(generator)  # so that each replay draws new numbers
        self._stream = torch.cuda.Stream(device)
        self._inputs: list[Tensor] = []
        self._call_count = 0

    def run(self, function: Callable[..., T], *arguments: np.ndarray | Tensor) -> T:
        """Return `function(*arguments)`, with the arguments copied to the device.

        Every call must pass the same function. It is not stored, because a reference cycle would
        let the garbage collector destroy this graph while another one is being captured.
        """
        if self._call_count == 0:
            self._inputs = [to_device(argument, self._device).clone() for argument in arguments]
        for tensor, argument in zip(self._inputs, arguments, strict=True):
            tensor.copy_(to_pinned_tensor(argument, self._device), non_blocking=True)
        self._call_count += 1
        if self._call_count <= WARM_UP_CALLS:
            self._run_warm_up(function)
            return self._result
        if self._call_count == WARM_UP_CALLS + 1:
            self._capture_graph(function)
        self._graph.replay()
        return self._result

    def _run_warm_up(self, function: Callable[..., T]) -> None:
        main_stream = torch.cuda.current_stream(self._device)
        self._stream.wait_stream(main_stream)
        with torch.cuda.stream(self._stream):
            self._result = function(*self._inputs)
        main_stream.wait_stream(self._stream)

    def _capture_graph(self, function: Callable[..., T]) -> None:
        """Record the function's kernels without running them."""
        # In the default mode, capture fails if another of the caller's threads uses the GPU.
        with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
            self._result = function(*self._inputs)
