"""He normal initialization (He et al., 2015), in the form that PQN's authors use."""

import math

from torch import nn
from torch.nn.utils import parametrize

from dqn.deep.networks.layers import OneHotLinear
from dqn.deep.networks.torsos import UserTorso

TRUNCATION = 2.0  # in standard deviations of the untruncated distribution
TRUNCATED_NORMAL_STD = 0.8796256610342398  # of a standard normal distribution within [-2, 2]


def initialize_he_normal(network: nn.Module, output_layer: nn.Module) -> None:
    """Draw the weights of `network` from truncated normal distributions, and zero its biases.

    The variance is 2 / fan-in, or 1 / fan-in in `output_layer`, which no ReLU follows. A custom
    torso keeps its own initialization.
    """
    for child in network.children():
        _initialize_module(child, variance_gain=1.0 if child is output_layer else 2.0)


def _initialize_module(module: nn.Module, variance_gain: float) -> None:
    if isinstance(module, nn.Linear | nn.Conv2d | OneHotLinear):
        _initialize_layer(module, variance_gain)
    elif not isinstance(module, UserTorso):
        for child in module.children():
            _initialize_module(child, variance_gain)


def _initialize_layer(layer: nn.Linear | nn.Conv2d | OneHotLinear, variance_gain: float) -> None:
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    if parametrize.is_parametrized(layer):  # spectral normalization determines the weights' scale
        return
    fan_in = layer.weight.numel() // layer.bias.numel()
    std = math.sqrt(variance_gain / fan_in) / TRUNCATED_NORMAL_STD
    nn.init.trunc_normal_(layer.weight, std=std, a=-TRUNCATION * std, b=TRUNCATION * std)
