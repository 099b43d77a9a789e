"""Adam on the CPU as a Numba kernel, with one pass over the weights and little call overhead."""

import math
from itertools import compress

import numpy as np
from numba import njit
from torch import Tensor

from dqn.deep.acceleration.bf16 import Bf16Copies, decode_bf16, encode_bf16, view_in_memory_order
from dqn.deep.learning.optimizers import (
    ADAM_BETA1,
    ADAM_BETA2,
    Adam,
    Gradients,
    Optimizer,
    compute_gradients,
)

NORM_BLOCK_SIZE = 4096  # values that are summed in float32 before being added to a float64 total


class KernelAdam(Adam):
    """Updates the state of the `reference` optimizer through NumPy views of its tensors.

    For a parameter in `bf16_copies`, each step reads the copy's gradient and updates both tensors.
    """

    def __init__(self, reference: Optimizer, bf16_copies: Bf16Copies) -> None:
        vars(self).update(vars(reference))
        self._leaves = [bf16_copies.get(weight, weight) for weight in self.state.parameters]
        self._views = []
        for tensors in zip(*self.state, strict=True):
            copy = bf16_copies.get(tensors[0])
            copy_view = None if copy is None else view_in_memory_order(copy)
            self._views.append((*map(view_in_memory_order, tensors), copy_view))

    def minimize(self, loss: Tensor) -> None:
        self.apply_gradients(compute_gradients(loss, self._leaves))

    def _take_step(self, gradients: Gradients, is_trainable: list[bool]) -> None:
        arrays = [view_in_memory_order(gradient) for gradient in gradients]
        clip_divisor = 1.0
        if self.settings.max_grad_norm is not None:
            norm = math.sqrt(sum(map(_compute_squared_norm, arrays)))
            clip_divisor = max(norm / self.settings.max_grad_norm, 1.0)
        learning_rate = float(self.learning_rate)
        for views, array in zip(compress(self._views, is_trainable), arrays, strict=True):
            _take_adam_step(*views, array, clip_divisor, learning_rate, self.settings.adam_eps)


@njit(cache=True, inline="always")
def _to_float32(gradient: np.generic) -> np.generic:
    if isinstance(gradient, np.uint16):  # resolved at compile time
        return decode_bf16(gradient)
    else:
        return gradient


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _compute_squared_norm(gradients: np.ndarray) -> float:
    total = 0.0
    for start in range(0, len(gradients), NORM_BLOCK_SIZE):
        block = gradients[start : start + NORM_BLOCK_SIZE]
        block_sum = np.float32(0)
        for i in range(len(block)):
            block_sum += _to_float32(block[i]) * _to_float32(block[i])
        total += np.float64(block_sum)
    return total


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
def _take_adam_step(
    weights: np.ndarray,
    first_moments: np.ndarray,
    second_moments: np.ndarray,
    step_count: np.ndarray,
    bf16_weights: np.ndarray | None,
    gradients: np.ndarray,
    clip_divisor: float,
    learning_rate: float,
    eps: float,
) -> None:
    """Update the first five arguments in place with `gradients / clip_divisor`."""
    step_count[0] += 1
    # The bias corrections are folded into the learning rate and eps (Kingma and Ba, 2015).
    first_correction = 1 - ADAM_BETA1 ** float(step_count[0])
    second_correction = math.sqrt(1 - ADAM_BETA2 ** float(step_count[0]))
    corrected_rate = np.float32(learning_rate * second_correction / first_correction)
    corrected_eps = np.float32(eps * second_correction)
    gradient_scale = np.float32(1 / clip_divisor)
    for i in range(len(weights)):
        gradient = _to_float32(gradients[i]) * gradient_scale
        first = first_moments[i] + np.float32(1 - ADAM_BETA1) * (gradient - first_moments[i])
        second = second_moments[i] + np.float32(1 - ADAM_BETA2) * (
            gradient * gradient - second_moments[i]
        )
        weight = weights[i] - corrected_rate * first / (np.sqrt(second) + corrected_eps)
        weights[i] = weight
        first_moments[i] = first
        second_moments[i] = second
        if bf16_weights is not None:
            bf16_weights[i] = encode_bf16(weight)
