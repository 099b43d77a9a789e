"""The torch implementation of `ArrayOps`, with which the ONNX export traces the encodings."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from dqn.core.array_ops import ArrayOps

TORCH_DTYPES: dict[type[np.generic], torch.dtype] = {
    np.uint8: torch.float32,  # uint8 only saves replay memory, and few ONNX operators support it
    np.int64: torch.int64,
    np.float32: torch.float32,
    np.float64: torch.float64,
}


class TorchOps(ArrayOps):
    """Operations on tensors that have ONNX equivalents."""

    def convert_constant(self, constant: np.ndarray) -> Tensor:
        return torch.from_numpy(constant)

    def cast(self, values: Tensor, dtype: type[np.generic]) -> Tensor:
        return values.to(TORCH_DTYPES[dtype])

    def clip(self, values: Tensor, low: Tensor, high: Tensor) -> Tensor:
        return values.maximum(low).minimum(high)

    def concatenate_columns(self, blocks: Sequence[Tensor]) -> Tensor:
        return torch.cat(list(blocks), dim=1)

    def move_axis(self, values: Tensor, source: int, destination: int) -> Tensor:
        return values.movedim(source, destination)


TORCH_OPS = TorchOps()
