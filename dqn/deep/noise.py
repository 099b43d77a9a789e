"""The source of randomness in a forward pass: noisy layers, IQN's fractions and random shifts."""

from typing import NamedTuple

import torch
from torch import Tensor, nn


class NoiseContext(NamedTuple):
    """The generator for a forward pass during training. A pass without one is deterministic."""

    generator: torch.Generator
    is_update: bool  # False when the pass selects actions


class StochasticModule(nn.Module):
    """A module whose `forward` also takes the keyword argument `noise: NoiseContext | None`."""


def call_module(module: nn.Module, inputs: Tensor, noise: NoiseContext | None) -> Tensor:
    """Call `module` on `inputs`, with `noise` if it is a `StochasticModule`."""
    if isinstance(module, StochasticModule):
        return module(inputs, noise=noise)
    return module(inputs)
