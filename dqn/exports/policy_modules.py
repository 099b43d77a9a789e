"""An agent's greedy policy as torch modules that the ONNX exporter can trace.

The modules take one tensor [batch, ...] for each leaf of the observation space.
"""

import numpy as np
import torch
from gymnasium.spaces import Discrete
from torch import Tensor, nn
from torch.nn.utils import parametrize

from dqn.core.agent import Agent
from dqn.core.wrapper_state import ObservationNormalization
from dqn.deep.agent import NetworkAgent
from dqn.exports.q_table import compute_q_table, get_discretizer
from dqn.exports.torch_ops import TORCH_OPS
from dqn.utils.arithmetic import divide_rounding_up


class GreedyPolicyModule(nn.Module):
    """Returns the greedy actions, as elements of the action space, and the unmasked Q-values.

    If the agent was trained with action masks, they are the last input. `normalization` is that of
    the `NormalizeObservation` wrapper that it was trained with, if any.
    """

    def __init__(self, agent: Agent, normalization: ObservationNormalization | None) -> None:
        super().__init__()
        self.normalization = normalization
        self.q_function: nn.Module
        if isinstance(agent, NetworkAgent) and type(agent).q_values is NetworkAgent.q_values:
            self.q_function = NetworkQFunction(agent)
        else:  # an overridden `q_values` cannot be traced, but it can be tabulated
            self.q_function = TableQFunction(agent)
        spaces = agent.spaces
        self.has_masks = spaces.has_masks
        actions = spaces.decode_actions(np.arange(spaces.num_actions)).astype(np.int64)
        self.actions = nn.Buffer(torch.from_numpy(actions))

    def forward(self, inputs: list[Tensor]) -> tuple[Tensor, Tensor]:
        if self.normalization is not None:
            inputs = [self.normalization.normalize_observations(inputs[0], TORCH_OPS), *inputs[1:]]
        if self.has_masks:
            *leaves, masks = inputs
            q_values = self.q_function(leaves)
            masked_q_values = q_values.where(masks, -torch.inf)
        else:
            q_values = masked_q_values = self.q_function(inputs)
        return self.actions[masked_q_values.argmax(dim=1)], q_values


class TableQFunction(nn.Module):
    """A lookup in the agent's Q-table. The dtype is kept, since rounding could create ties."""

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self.table = nn.Buffer(torch.from_numpy(compute_q_table(agent)))
        self.discretizer = get_discretizer(agent)

    def forward(self, leaves: list[Tensor]) -> Tensor:
        return self.table[self.discretizer.compute_states(leaves, TORCH_OPS)]


class NetworkQFunction(nn.Module):
    """The observation encoding, followed by the agent's network and head."""

    def __init__(self, agent: NetworkAgent) -> None:
        super().__init__()
        self.spaces = agent.spaces
        self.network = agent.network
        self.head = agent.head
        self.value_scale = agent.get_value_scale()
        _replace_unsupported_layers(self.network)

    def forward(self, leaves: list[Tensor]) -> Tensor:
        return self.head.q_values(self.network(self._encode_inputs(leaves))) * self.value_scale

    def _encode_inputs(self, leaves: list[Tensor]) -> Tensor | list[Tensor]:
        """Return the network's input, which is a list for a `MultiInputTorso`."""
        spaces = self.spaces
        if isinstance(spaces.observation, Discrete):
            if spaces.observation.start == 0:  # already a state index, which avoids float64 nodes
                return leaves[0].long()
            return spaces.discretizer.compute_states(leaves, TORCH_OPS)
        inputs = spaces.encode_images(leaves, TORCH_OPS)
        if spaces.num_features:
            inputs.append(spaces.encode_features(leaves, TORCH_OPS))
        return inputs if len(inputs) > 1 else inputs[0]


class SlicedAdaptiveMaxPool(nn.Module):
    """`nn.AdaptiveMaxPool2d` as maxima over slices, since ONNX has no adaptive pooling."""

    def __init__(self, pool: nn.AdaptiveMaxPool2d) -> None:
        super().__init__()
        size = pool.output_size
        self.output_shape = size if isinstance(size, tuple | list) else (size, size)

    def forward(self, images: Tensor) -> Tensor:
        for axis, output_size in zip((2, 3), self.output_shape, strict=True):
            if output_size is not None:
                images = _pool_axis(images, axis, output_size)
        return images


def _pool_axis(images: Tensor, axis: int, output_size: int) -> Tensor:
    input_size = images.shape[axis]
    maxima = []
    for index in range(output_size):
        start = index * input_size // output_size
        end = divide_rounding_up((index + 1) * input_size, output_size)
        maxima.append(images.narrow(axis, start, end - start).amax(axis))
    return torch.stack(maxima, dim=axis)


def _replace_unsupported_layers(network: nn.Module) -> None:
    """Fold spectral normalization into the weights and replace adaptive pooling, in place."""
    for module in list(network.modules()):
        if parametrize.is_parametrized(module, "weight"):
            parametrize.remove_parametrizations(module, "weight")
        for name, child in module.named_children():
            if isinstance(child, nn.AdaptiveMaxPool2d):
                setattr(module, name, SlicedAdaptiveMaxPool(child))
