"""Optimizers with gradient clipping.

They use torch's functional API, because constructing a `torch.optim` class imports torch's
compiler, which takes seconds.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.radam import radam

from dqn.core.state import SavedState, State, Stateful
from dqn.deep.settings import NetworkSettings

ADAM_BETA1 = 0.9
ADAM_BETA2 = 0.999
RMSPROP_DECAY = 0.95

type Gradients = Sequence[Tensor | np.ndarray]  # each with the memory layout of its parameter


class OptimizerState(NamedTuple):
    """Parallel lists with an entry for each parameter."""

    parameters: list[Tensor]
    first_moments: list[Tensor]
    second_moments: list[Tensor]
    step_counts: list[Tensor]


class Optimizer(Stateful, ABC):
    """Base class of the optimizers. A parameter may be frozen and unfrozen between steps."""

    def __init__(self, parameters: Iterable[Tensor], settings: NetworkSettings) -> None:
        self.settings = settings
        self.state = OptimizerState([], [], [], [])
        self.set_parameters(parameters)
        # On CUDA it is a tensor, so that kernels read its current value when they run.
        first_parameter = self.state.parameters[0]
        self.learning_rate: Tensor | float = 0.0
        if first_parameter.is_cuda:
            self.learning_rate = first_parameter.new_zeros(())
        self._caller_flushes_denormals = sys.float_info.min / 2 == 0

    def set_parameters(self, parameters: Iterable[Tensor]) -> None:
        """Optimize `parameters` from now on. Those that were optimized before keep their state."""
        previous = self.state
        indices = {id(parameter): index for index, parameter in enumerate(previous.parameters)}
        self.state = OptimizerState(list(parameters), [], [], [])
        for parameter in self.state.parameters:
            first_moment, second_moment = torch.zeros_like(parameter), torch.zeros_like(parameter)
            step_count = parameter.new_zeros(())
            index = indices.get(id(parameter))
            if index is not None and previous.first_moments[index].shape == parameter.shape:
                first_moment.copy_(previous.first_moments[index])
                second_moment.copy_(previous.second_moments[index])
                step_count.copy_(previous.step_counts[index])
            self.state.first_moments.append(first_moment)
            self.state.second_moments.append(second_moment)
            self.state.step_counts.append(step_count)

    def set_learning_rate(self, learning_rate: float) -> None:
        if isinstance(self.learning_rate, Tensor):
            self.learning_rate.fill_(learning_rate)
        else:
            self.learning_rate = learning_rate

    def minimize(self, loss: Tensor) -> None:
        """Backpropagate `loss` and take one step."""
        self.apply_gradients(compute_gradients(loss, self.state.parameters))

    def apply_gradients(self, gradients: Gradients) -> None:
        """Take one step with a gradient for each parameter. Frozen parameters are skipped."""
        # A zero gradient would not keep a frozen parameter constant, because of its momentum.
        is_trainable = [parameter.requires_grad for parameter in self.state.parameters]
        if not any(is_trainable):
            return
        # An inactive unit's moments decay to denormal floats, on which a CPU is very slow.
        torch.set_flush_denormal(True)
        try:
            self._take_step(list(compress(gradients, is_trainable)), is_trainable)
        finally:
            torch.set_flush_denormal(self._caller_flushes_denormals)

    def get_state(self) -> State:
        parameters = enumerate(self.state.parameters)
        return {
            "first_moments": self.state.first_moments,
            "second_moments": self.state.second_moments,
            "step_counts": self.state.step_counts,
            "frozen_indices": tuple(
                index for index, parameter in parameters if not parameter.requires_grad
            ),
        }

    def set_state(self, state: SavedState) -> None:
        state.restore("first_moments", self.state.first_moments)
        state.restore("second_moments", self.state.second_moments)
        state.restore("step_counts", self.state.step_counts)
        for index in state["frozen_indices"]:
            self.state.parameters[index].requires_grad_(False)

    @torch.no_grad()
    def _take_step(self, gradients: Gradients, is_trainable: list[bool]) -> None:
        """Clip the `gradients` of the trainable parameters, and update those parameters."""
        state = OptimizerState(*(list(compress(column, is_trainable)) for column in self.state))
        tensors = [
            torch.as_tensor(gradient, dtype=parameter.dtype)
            for gradient, parameter in zip(gradients, state.parameters, strict=True)
        ]
        clip_divisor = None
        if self.settings.max_grad_norm is not None:
            norm = nn.utils.get_total_norm(tensors)
            clip_divisor = (norm / self.settings.max_grad_norm).clamp_(min=1)
        self._update_parameters(state, tensors, clip_divisor)

    @abstractmethod
    def _update_parameters(
        self, state: OptimizerState, gradients: list[Tensor], clip_divisor: Tensor | None
    ) -> None:
        """Update `state` in place with `gradients / clip_divisor`."""


class Adam(Optimizer):
    """Adam (Kingma and Ba, 2015)."""

    def _update_parameters(
        self, state: OptimizerState, gradients: list[Tensor], clip_divisor: Tensor | None
    ) -> None:
        # The fused kernel divides by `grad_scale` as it reads the gradients, except on MPS.
        if clip_divisor is not None and clip_divisor.is_mps:
            gradients = _divide_in_place(gradients, clip_divisor)
            clip_divisor = None
        adam(
            state.parameters,
            gradients,
            exp_avgs=state.first_moments,
            exp_avg_sqs=state.second_moments,
            max_exp_avg_sqs=[],
            state_steps=state.step_counts,
            fused=True,
            grad_scale=clip_divisor,
            amsgrad=False,
            beta1=ADAM_BETA1,
            beta2=ADAM_BETA2,
            lr=self.learning_rate,
            weight_decay=0.0,
            eps=self.settings.adam_eps,
            maximize=False,
        )


class RAdam(Optimizer):
    """Rectified Adam (Liu et al., 2020)."""

    def _update_parameters(
        self, state: OptimizerState, gradients: list[Tensor], clip_divisor: Tensor | None
    ) -> None:
        radam(
            state.parameters,
            _divide_in_place(gradients, clip_divisor),
            exp_avgs=state.first_moments,
            exp_avg_sqs=state.second_moments,
            state_steps=state.step_counts,
            capturable=state.parameters[0].is_cuda,
            beta1=ADAM_BETA1,
            beta2=ADAM_BETA2,
            lr=self.learning_rate,  # type: ignore[arg-type]
            weight_decay=0.0,
            eps=self.settings.adam_eps,
        )


class RMSProp(Optimizer):
    """Centered RMSProp (Graves, 2013).

    With `optimizer="nature_rmsprop"`, eps is added inside the square root, as in DeepMind's code.
    Otherwise it is added outside, as in torch.
    """

    def _update_parameters(
        self, state: OptimizerState, gradients: list[Tensor], clip_divisor: Tensor | None
    ) -> None:
        if self.settings.optimizer == "nature_rmsprop":
            inner_eps, outer_eps = self.settings.rmsprop_eps, 0.0
        else:  # MKL's square root of exactly 0 is slow
            inner_eps, outer_eps = 1e-30, self.settings.rmsprop_eps
        gradients = _divide_in_place(gradients, clip_divisor)
        for parameter, gradient, mean, variance in zip(
            state.parameters, gradients, state.first_moments, state.second_moments, strict=True
        ):
            # The variance is stored directly: E[g ** 2] - E[g] ** 2 can round to a negative number.
            deviation = gradient - mean
            mean.add_(deviation, alpha=1 - RMSPROP_DECAY)
            variance.addcmul_(deviation, deviation, value=1 - RMSPROP_DECAY).mul_(RMSPROP_DECAY)
            denominator = torch.add(variance, inner_eps, out=deviation).sqrt_().add_(outer_eps)
            parameter.addcdiv_(gradient.mul_(-self.learning_rate), denominator)


OPTIMIZER_CLASSES: dict[str, type[Optimizer]] = {
    "adam": Adam,
    "radam": RAdam,
    "rmsprop": RMSProp,
    "nature_rmsprop": RMSProp,
}


def create_optimizer(parameters: Iterable[Tensor], settings: NetworkSettings) -> Optimizer:
    """Return the optimizer `settings.optimizer` for those of `parameters` that are not frozen."""
    trainable_parameters = [parameter for parameter in parameters if parameter.requires_grad]
    return OPTIMIZER_CLASSES[settings.optimizer](trainable_parameters, settings)


def compute_gradients(loss: Tensor, parameters: list[Tensor]) -> list[Tensor]:
    """Backpropagate `loss`, and return the gradients. They are 0 for unused or frozen tensors."""
    for parameter in parameters:
        parameter.grad = None
    if any(parameter.requires_grad for parameter in parameters):
        loss.backward()
    return [
        torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
        for parameter in parameters
    ]


def _divide_in_place(gradients: list[Tensor], divisor: Tensor | None) -> list[Tensor]:
    return gradients if divisor is None else [gradient.div_(divisor) for gradient in gradients]
