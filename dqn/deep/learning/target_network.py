"""The target network of DQN."""

import torch
from torch import Tensor, nn

from dqn.deep.networks.q_network import QNetwork
from dqn.deep.networks.structure import copy_frozen_network


class TargetNetwork:
    """A frozen copy of the online network that follows it by Polyak averaging.

    Attributes:
        network: The copy.
    """

    def __init__(self, online_network: QNetwork, previous: "TargetNetwork | None" = None) -> None:
        """Copy `online_network`. Tensors that are also in `previous` get their values from it."""
        self.network = copy_frozen_network(online_network)
        self._parameter_pairs = list(
            zip(online_network.parameters(), self.network.parameters(), strict=True)
        )
        # Buffers are looked up by name, since a module may reassign them.
        self._buffer_owners: list[tuple[nn.Module, nn.Module, str]] = [
            (online_module, target_module, name)
            for online_module, target_module in zip(
                online_network.modules(), self.network.modules(), strict=True
            )
            for name, _ in online_module.named_buffers(recurse=False)
        ]
        if previous is not None:
            self._copy_values(previous)

    @torch.no_grad()
    def polyak_update(self, tau: float) -> None:
        """Move the parameters the fraction `tau` toward the online ones, and copy the buffers."""
        for online_parameter, target_parameter in self._parameter_pairs:
            target_parameter.lerp_(online_parameter, tau)
        for online_module, target_module, name in self._buffer_owners:
            getattr(target_module, name).copy_(getattr(online_module, name))

    @torch.no_grad()
    def _copy_values(self, previous: "TargetNetwork") -> None:
        previous_tensors = previous._get_tensors_by_source()
        for source, tensor in self._get_tensors_by_source().items():
            if source in previous_tensors and previous_tensors[source].shape == tensor.shape:
                tensor.copy_(previous_tensors[source])

    def _get_tensors_by_source(self) -> dict[object, Tensor]:
        """Return the copy's tensors, keyed by the identity of the matching online tensors."""
        tensors: dict[object, Tensor] = {
            id(online_parameter): target_parameter
            for online_parameter, target_parameter in self._parameter_pairs
        }
        for online_module, target_module, name in self._buffer_owners:
            tensors[id(online_module), name] = getattr(target_module, name)
        return tensors
