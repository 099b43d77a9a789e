"""The forward and backward passes of a small MLP in NumPy, which has less overhead per call."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor, nn

from dqn.deep.learning.learner import UpdateResult
from dqn.deep.networks.layers import MAX_NORMALIZED_INPUT, Dueling, OneHotLinear
from dqn.deep.networks.q_network import QNetwork

# The gradients of a layer's parameters, and the gradient of its inputs.
type LayerGradients = tuple[list[np.ndarray], np.ndarray]


def is_relu_mlp(network: QNetwork) -> bool:
    """Return whether the hidden layers of `network` are pairs of a linear layer and a ReLU."""
    layers = list(network.torso)
    return (
        network.embedding is None
        and len(layers) > 0
        and len(layers) % 2 == 0
        and all(_is_deterministic_linear(layer) for layer in layers[::2])
        and all(type(layer) is nn.ReLU for layer in layers[1::2])
    )


def _is_deterministic_linear(layer: nn.Module) -> bool:
    return type(layer) in (nn.Linear, OneHotLinear) and layer.bias is not None


class NumpyMLP:
    """Computes the layers of a network for which `is_relu_mlp` is true, on views of its weights.

    Attributes:
        includes_output: Whether the output layer runs in NumPy too. False for `NoisyLinear`.
        parameters: The weights and biases of the layers that run in NumPy, in network order.
    """

    def __init__(self, network: QNetwork) -> None:
        self._layers: list[_Linear | _Dueling] = [
            _Linear(layer, has_relu=True, is_first=index == 0)
            for index, layer in enumerate(list(network.torso)[::2])
        ]
        self._offsets_and_gains = None
        if (normalizer := network.normalizer) is not None:
            self._offsets_and_gains = (normalizer.offsets.numpy(), normalizer.gains.numpy())
        output = network.output
        self.includes_output = True
        if _is_deterministic_linear(output):
            self._layers.append(_Linear(output))
        elif isinstance(output, Dueling) and all(map(_is_deterministic_linear, output.children())):
            self._layers.append(_Dueling(output))
        else:
            self.includes_output = False
        self.parameters = [tensor for layer in self._layers for tensor in layer.parameters]

    def __call__(self, inputs: Tensor) -> Tensor:
        """Return the last layer's outputs, which autograd can differentiate."""
        if torch.is_grad_enabled():
            return _NumpyMLPFunction.apply(self, inputs, *self.parameters)
        return torch.from_numpy(self.compute_activations(inputs)[-1])

    def compute_huber_gradients(
        self, inputs: Tensor, actions: Tensor, targets: Tensor, weights: Tensor | None, delta: float
    ) -> tuple[list[np.ndarray], UpdateResult]:
        """Return the gradients of the scalar head's loss and its metrics, without autograd."""
        activations = self.compute_activations(inputs)
        output_gradients, metrics, absolute_errors = _compute_huber_loss(
            activations[-1],
            actions.numpy(),
            targets.numpy(),
            None if weights is None else weights.numpy(),
            delta,
        )
        result = UpdateResult(torch.from_numpy(metrics), torch.from_numpy(absolute_errors))
        return self.backpropagate(activations, output_gradients), result

    @np.errstate(all="ignore")  # the agent detects divergence by checking the loss
    def compute_activations(self, inputs: Tensor) -> list[np.ndarray]:
        """Return the normalized inputs, followed by the outputs of each layer."""
        activations = [inputs.numpy()]
        if self._offsets_and_gains is not None:
            activations[0] = _normalize_inputs(activations[0], *self._offsets_and_gains)
        for layer in self._layers:
            activations.append(layer.forward(activations[-1]))
        return activations

    @np.errstate(all="ignore")
    def backpropagate(
        self, activations: Sequence[np.ndarray], output_gradients: np.ndarray
    ) -> list[np.ndarray]:
        """Return the gradients of `parameters`. `output_gradients` is overwritten."""
        gradients: list[np.ndarray] = []
        for index in reversed(range(len(self._layers))):
            layer_gradients, output_gradients = self._layers[index].backward(
                activations[index], activations[index + 1], output_gradients
            )
            gradients = layer_gradients + gradients
        return gradients


class _Linear:
    """An `nn.Linear` or, if its inputs are state indices, a `OneHotLinear`."""

    def __init__(self, layer: nn.Module, has_relu: bool = False, is_first: bool = False) -> None:
        self.parameters = [layer.get_parameter("weight"), layer.get_parameter("bias")]
        self.weight, self.bias = (parameter.detach().numpy() for parameter in self.parameters)
        self._has_relu = has_relu
        self._is_first = is_first

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        weight = self.weight
        outputs = weight.take(inputs, axis=0) if inputs.ndim == 1 else np.dot(inputs, weight.T)
        _apply_bias_and_relu(outputs, self.bias, self._has_relu)
        return outputs

    def backward(
        self, inputs: np.ndarray, outputs: np.ndarray, gradients: np.ndarray
    ) -> LayerGradients:
        bias_gradient = _backpropagate_bias_and_relu(gradients, outputs, self._has_relu)
        if inputs.ndim == 1:
            weight_gradient = _sum_rows_by_state(gradients, inputs, len(self.weight))
        else:
            weight_gradient = np.dot(gradients.T, inputs)
        if not self._is_first:  # nothing reads the gradient of the network's inputs
            gradients = np.dot(gradients, self.weight)
        return [weight_gradient, bias_gradient], gradients


class _Dueling:
    def __init__(self, layer: Dueling) -> None:
        self._value = _Linear(layer.value)
        self._advantage = _Linear(layer.advantage)
        self._stream_size = self._value.weight.shape[1]
        self.parameters = self._value.parameters + self._advantage.parameters

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        outputs = self._advantage.forward(inputs[:, self._stream_size :])
        _center_and_add_offsets(outputs, self._value.forward(inputs[:, : self._stream_size]))
        return outputs

    def backward(
        self, inputs: np.ndarray, outputs: np.ndarray, gradients: np.ndarray
    ) -> LayerGradients:
        # dV is the sum of dQ over the actions, and dA = dQ - mean(dQ).
        zeros = np.zeros((len(gradients), len(self._value.bias)), np.float32)
        action_sums = _center_and_add_offsets(gradients, zeros)
        value_gradients, value_input_gradients = self._value.backward(
            inputs[:, : self._stream_size], zeros, action_sums
        )
        advantage_gradients, advantage_input_gradients = self._advantage.backward(
            inputs[:, self._stream_size :], outputs, gradients
        )
        input_gradients = np.concatenate([value_input_gradients, advantage_input_gradients], axis=1)
        return value_gradients + advantage_gradients, input_gradients


class _NumpyMLPFunction(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, mlp: NumpyMLP, inputs: Tensor, *parameters: Tensor) -> Tensor:
        context.mlp = mlp
        context.activations = mlp.compute_activations(inputs)
        return torch.from_numpy(context.activations[-1])

    @staticmethod
    def backward(context: Any, output_gradients: Tensor) -> tuple[Tensor | None, ...]:
        gradients = context.mlp.backpropagate(context.activations, output_gradients.numpy().copy())
        return None, None, *map(torch.from_numpy, gradients)


@njit(cache=True)
def _normalize_inputs(inputs: np.ndarray, offsets: np.ndarray, gains: np.ndarray) -> np.ndarray:
    bound = np.float32(MAX_NORMALIZED_INPUT)
    outputs = np.empty(inputs.shape, np.float32)
    for row in range(len(inputs)):
        for column in range(len(offsets)):
            value = (inputs[row, column] - offsets[column]) * gains[column]
            outputs[row, column] = min(max(value, -bound), bound)
    return outputs


@njit(cache=True)
def _apply_bias_and_relu(outputs: np.ndarray, bias: np.ndarray, has_relu: bool) -> None:
    lower_bound = np.float32(0 if has_relu else -np.inf)
    for row in range(len(outputs)):
        for unit in range(len(bias)):
            value = outputs[row, unit] + bias[unit]
            outputs[row, unit] = lower_bound if value < lower_bound else value  # propagates NaN


@njit(cache=True)
def _backpropagate_bias_and_relu(
    gradients: np.ndarray, outputs: np.ndarray, has_relu: bool
) -> np.ndarray:
    """Zero the `gradients` of inactive units in place, and return the gradient of the bias."""
    bias_gradient = np.zeros(gradients.shape[1], np.float32)
    for row in range(len(gradients)):
        for unit in range(len(bias_gradient)):
            is_inactive = has_relu & (outputs[row, unit] <= 0)
            gradient = np.float32(0) if is_inactive else gradients[row, unit]
            gradients[row, unit] = gradient
            bias_gradient[unit] += gradient
    return bias_gradient


@njit(cache=True)
def _center_and_add_offsets(outputs: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Subtract the mean over actions from `outputs` and add `offsets`: Q = A - mean(A) + V.

    `outputs` is [batch, action * width] and is modified in place. `offsets` is [batch, width].
    Returns the sums over the actions of the original `outputs`.
    """
    width = offsets.shape[1]
    num_actions = outputs.shape[1] // width
    sums = np.zeros_like(offsets)
    for row in range(len(outputs)):
        for action in range(num_actions):
            for unit in range(width):
                sums[row, unit] += outputs[row, action * width + unit]
        for action in range(num_actions):
            for unit in range(width):
                shift = offsets[row, unit] - sums[row, unit] / np.float32(num_actions)
                outputs[row, action * width + unit] += shift
    return sums


@njit(cache=True, boundscheck=True)
def _compute_huber_loss(
    q_values: np.ndarray,
    actions: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray | None,
    delta: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the gradient of `q_values`, the loss and mean Q-value, and the absolute errors."""
    batch_size = len(actions)
    gradients = np.zeros(q_values.shape, np.float32)
    metrics = np.zeros(2, np.float32)
    absolute_errors = np.empty(batch_size, np.float32)
    for row in range(batch_size):
        weight = 1 / batch_size if weights is None else weights[row] / batch_size
        q_value = q_values[row, actions[row]]
        error = q_value - targets[row, 0]
        clipped_error = min(max(error, -delta), delta)
        gradients[row, actions[row]] = weight * clipped_error
        absolute_errors[row] = abs(error)
        metrics[0] += weight * clipped_error * (error - clipped_error / 2)
        metrics[1] += q_value / batch_size
    return gradients, metrics, absolute_errors


@njit(cache=True)
def _sum_rows_by_state(gradients: np.ndarray, states: np.ndarray, num_states: int) -> np.ndarray:
    sums = np.zeros((num_states, gradients.shape[1]), np.float32)
    for row in range(len(states)):
        state_sum = sums[states[row]]
        gradient = gradients[row]
        for unit in range(len(state_sum)):
            state_sum[unit] += gradient[unit]
    return sums
