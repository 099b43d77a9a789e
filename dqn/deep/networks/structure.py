"""Detecting changes to a network's layers and parameters, and copying a changed network."""

from copy import deepcopy

from torch import Tensor, nn

from dqn.deep.networks.layers import InputNormalizer


class NetworkStructure:
    """A snapshot of which modules, parameters and buffers a network has, without their values."""

    def __init__(self, network: nn.Module) -> None:
        modules = dict(network.named_modules(remove_duplicate=False))
        parameters = dict(network.named_parameters(remove_duplicate=False))
        self._references = (modules, parameters)  # so that their ids are not reused
        self._description = (
            [(name, id(module), type(module)) for name, module in modules.items()],
            {name: (id(tensor), get_layout(tensor)) for name, tensor in parameters.items()},
            {name: get_layout(tensor) for name, tensor in network.named_buffers()},
        )

    def matches_network(self, network: nn.Module) -> bool:
        """Return whether `network` has the structure that was recorded."""
        return self._description == NetworkStructure(network)._description


def get_layout(tensor: Tensor) -> tuple[object, ...]:
    """Return the properties of `tensor` that determine how its memory is read."""
    return tensor.shape, tensor.stride(), tensor.dtype, tensor.device


def copy_frozen_network[T: nn.Module](network: T) -> T:
    """Return a deep copy of `network` that shares its normalizers and requires no gradients."""
    # A pruned layer caches its masked weight as a non-leaf tensor, which `deepcopy` rejects.
    memo: dict[int, object] = {
        id(value): value.detach().clone()
        for module in network.modules()
        for value in vars(module).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    memo |= {id(layer): layer for layer in network.modules() if isinstance(layer, InputNormalizer)}
    return deepcopy(network, memo).requires_grad_(False)
