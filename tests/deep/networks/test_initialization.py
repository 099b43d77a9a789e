"""`agent.weight_init`."""

import math

import pytest
import torch
from gymnasium.spaces import Discrete
from torch import nn

from dqn.core.registry import resolve_component_name
from dqn.core.spaces import Spaces
from tests.deep.helpers import create_network
from tests.helpers import IMAGE_SPACES, VECTOR_SPACES


class ConstantTorso(nn.Linear):
    def __init__(self, shape, settings):
        super().__init__(shape[0], 4)
        nn.init.ones_(self.weight)


def test_he_normal_variance_is_two_over_fan_in_and_half_that_in_the_output_layer():
    torch.manual_seed(0)
    network = create_network(IMAGE_SPACES, hidden_sizes=(128,), weight_init="he_normal")
    layers = [module for module in network.modules() if isinstance(module, nn.Conv2d | nn.Linear)]
    variances = [2 / (4 * 8 * 8), 2 / (32 * 4 * 4), 2 / (64 * 3 * 3), 2 / 3136, 1 / 128]
    for layer, variance in zip(layers, variances, strict=True):
        assert layer.weight.std().item() == pytest.approx(math.sqrt(variance), rel=0.05)
        assert layer.weight.abs().max() < 2.28 * math.sqrt(variance)  # 2 / 0.88
        assert not layer.bias.any()


def test_he_normal_applies_to_one_hot_and_dueling_layers():
    torch.manual_seed(0)
    spaces = Spaces(Discrete(50), Discrete(8))
    network = create_network(spaces, hidden_sizes=(400,), dueling=True, weight_init="he_normal")
    assert network.torso[0].weight.std().item() == pytest.approx(0.2, rel=0.05)
    assert network.output.advantage.weight.std().item() == pytest.approx(0.05, rel=0.05)


def test_he_normal_keeps_the_weights_of_a_custom_torso():
    torso = resolve_component_name(ConstantTorso)
    network = create_network(VECTOR_SPACES, torso=torso, weight_init="he_normal")
    assert (next(network.parameters()) == 1).all()
