"""Persistent bf16 copies of weights on the CPU.

Autocast converts a layer's weights in every forward pass, which takes as long as the matmul.
"""

import numpy as np
import torch
from numba import njit
from torch import Tensor, nn

type Bf16Copies = dict[Tensor, Tensor]  # the copy of each float32 parameter that has one


def replace_parameters_with_bf16(layer: nn.Module) -> Bf16Copies:
    """Replace the parameters of `layer`, a shallow copy, with bf16 copies. Return the copies."""
    parameters = dict(layer.named_parameters())
    copies: Bf16Copies = {
        parameter: nn.Parameter(parameter.detach().bfloat16(), parameter.requires_grad)
        for parameter in parameters.values()
    }
    # A new dict, since the existing one is shared with the original layer.
    layer._parameters = dict(layer._parameters)
    for name, parameter in parameters.items():
        setattr(layer, name, copies[parameter])
    return copies


@torch.no_grad()
def sync_bf16_copies(copies: Bf16Copies) -> None:
    """Copy the current values of the float32 parameters into their bf16 `copies`."""
    for parameter, copy in copies.items():
        copy.copy_(parameter)


def view_in_memory_order(values: Tensor | np.ndarray) -> np.ndarray:
    """Return a flat view for a kernel. NumPy has no bf16, so that is viewed as uint16 bits."""
    if not isinstance(values, np.ndarray):
        values = values.detach()
        values = (values.view(torch.uint16) if values.dtype == torch.bfloat16 else values).numpy()
    return values.ravel("K")


@njit(cache=True, inline="always")
def encode_bf16(value: float) -> np.uint16:
    """Return the bits of the nearest bf16, with ties to even, as torch rounds."""
    bits = np.float32(value).view(np.uint32)
    return np.uint16(np.uint32(bits + np.uint32(0x7FFF) + ((bits >> 16) & 1)) >> 16)


@njit(cache=True, inline="always")
def decode_bf16(bits: np.uint16) -> np.float32:
    return np.uint32(np.uint32(bits) << 16).view(np.float32)
