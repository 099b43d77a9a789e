"""Large float32 linear layers on the CPU with oneDNN instead of torch's default, MKL."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from dqn.deep.networks.layers import NoisyLinear

# Below either limit, oneDNN's setup costs more than it saves.
MIN_ROW_COUNT = 8
MIN_MULTIPLICATION_COUNT = 2**22


def is_onednn_faster() -> bool:
    """Return whether this is a non-Intel CPU with AVX-512, which oneDNN uses and MKL does not."""
    return (
        torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and "Intel" not in torch.cpu.get_capabilities().get("cpu_name", "")
    )


def apply_linear(inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Return `inputs @ weight.T + bias`, with oneDNN if it is a large float32 matmul."""
    row_count = inputs.shape[0]
    is_large = row_count >= MIN_ROW_COUNT and row_count * weight.numel() >= MIN_MULTIPLICATION_COUNT
    if is_large and not torch.is_autocast_enabled("cpu"):
        return functional.linear(inputs.to_mkldnn(), weight, bias).to_dense()
    return functional.linear(inputs, weight, bias)


class OneDNNLinear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        return apply_linear(inputs, self.weight, self.bias)


class OneDNNNoisyLinear(NoisyLinear):
    def apply_linear(self, inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return apply_linear(inputs, weight, bias)
