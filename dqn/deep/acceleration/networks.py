"""Fast copies of a Q-network. They share its parameters and buffers, and leave it unchanged."""

from collections.abc import Callable, Collection
from typing import Literal

from torch import Tensor, nn

from dqn.deep.acceleration.bf16 import Bf16Copies, replace_parameters_with_bf16
from dqn.deep.acceleration.numpy_mlp import NumpyMLP
from dqn.deep.acceleration.onednn import OneDNNLinear, OneDNNNoisyLinear
from dqn.deep.networks.layers import Dueling, NoisyLinear
from dqn.deep.networks.q_network import HiddenLayers, QNetwork
from dqn.deep.noise import NoiseContext, call_module

FastPath = Literal[
    "numpy_mlp",
    "adam_kernel",
    "bf16_copies",
    "onednn",
    "shared_target_pass",
    "cuda_graphs",
]

# The containers whose children a fast copy replaces. Other modules are shared with the original.
_CONTAINER_TYPES = (QNetwork, HiddenLayers, Dueling)


class NumpyQNetwork(QNetwork):
    """A `QNetwork` whose forward pass runs in a `NumpyMLP`."""

    mlp: NumpyMLP

    def forward(self, inputs: Tensor, noise: NoiseContext | None = None) -> Tensor:
        outputs = self.mlp(inputs)
        if not self.mlp.includes_output:
            outputs = call_module(self.output, outputs, noise)
        return outputs.view(-1, *self.output_shape)


def create_fast_network(
    network: QNetwork, fast_paths: Collection[FastPath]
) -> tuple[QNetwork, Bf16Copies]:
    """Return a copy of `network` that uses `fast_paths`, and the bf16 weights that it reads."""
    replacements: dict[type[nn.Module], type[nn.Module]] = {}
    if "onednn" in fast_paths:
        replacements = {nn.Linear: OneDNNLinear, NoisyLinear: OneDNNNoisyLinear}

    def replace_module(module: nn.Module) -> nn.Module:
        if type(module) in replacements:
            return _copy_module(module, replacements[type(module)])
        if type(module) in _CONTAINER_TYPES:
            return _copy_module(module, type(module), replace_module)
        return module

    if "numpy_mlp" in fast_paths:
        numpy_network = _copy_module(network, NumpyQNetwork, replace_module)
        numpy_network.mlp = NumpyMLP(network)
        return numpy_network, {}
    if not replacements and "bf16_copies" not in fast_paths:
        return network, {}

    fast_network = _copy_module(network, QNetwork, replace_module)
    bf16_copies: Bf16Copies = {}
    if "bf16_copies" in fast_paths:
        # The hidden linear layers have nearly all of the weights.
        for index, layer in enumerate(fast_network.torso):
            if isinstance(layer, nn.Linear):
                fast_network.torso[index] = _copy_module(layer, type(layer))
                bf16_copies |= replace_parameters_with_bf16(fast_network.torso[index])
    return fast_network, bf16_copies


def _copy_module[T: nn.Module](
    module: nn.Module,
    copy_class: type[T],
    convert_child: Callable[[nn.Module], nn.Module] = lambda child: child,
) -> T:
    """Return a shallow copy of `module` as a `copy_class`, with converted children."""
    children = {
        name: None if child is None else convert_child(child)
        for name, child in module._modules.items()
    }
    copy = copy_class.__new__(copy_class)
    vars(copy).update(vars(module), _modules=children)
    return copy
