import torch
from torch import nn

from dqn.deep.networks.layers import Dueling, NoisyLinear, OneHotLinear
from tests.deep.helpers import create_network, create_noise
from tests.helpers import DISCRETE_SPACES


def test_first_layer_equals_a_linear_layer_on_one_hot_vectors():
    lookup = create_network(DISCRETE_SPACES, hidden_sizes=(5,)).torso[0]
    assert isinstance(lookup, OneHotLinear)
    linear = nn.Linear(7, 5)
    linear.load_state_dict({"weight": lookup.weight.T, "bias": lookup.bias})
    states = torch.tensor([3, 0, 6, 3])
    actual = lookup(states)
    expected = linear(nn.functional.one_hot(states, 7).float())
    torch.testing.assert_close(actual, expected)
    output_gradients = torch.randn(4, 5)
    actual.backward(output_gradients)
    expected.backward(output_gradients)
    torch.testing.assert_close(lookup.weight.grad.T, linear.weight.grad)
    torch.testing.assert_close(lookup.bias.grad, linear.bias.grad)


def test_dueling_output_matches_analytic_values():
    layer = Dueling(in_features=2, num_actions=3, width=1)
    layer.load_state_dict(
        {
            "value.weight": torch.tensor([[10.0]]),
            "value.bias": torch.zeros(1),
            "advantage.weight": torch.tensor([[1.0], [2.0], [6.0]]),
            "advantage.bias": torch.zeros(3),
        }
    )
    # The second row would change the result if the mean were over the batch.
    outputs = layer(torch.tensor([[1.0, 2.0], [7.0, 100.0]]))
    assert outputs[0, :, 0].tolist() == [6, 8, 16]


def test_noisy_linear_matches_explicit_noisy_weights():
    layer = NoisyLinear(4, 3, scale=0.5)
    assert layer.weight_sigma.unique().tolist() == [0.25]
    nn.init.uniform_(layer.weight_sigma)
    nn.init.uniform_(layer.bias_sigma)
    samples = torch.randn(7, generator=create_noise().generator)
    input_noise, output_noise = (samples.sign() * samples.abs().sqrt()).split([4, 3])
    weight = layer.weight + layer.weight_sigma * output_noise.outer(input_noise)
    bias = layer.bias + layer.bias_sigma * output_noise
    inputs = torch.randn(5, 4)
    torch.testing.assert_close(layer(inputs, create_noise()), inputs @ weight.T + bias)
    torch.testing.assert_close(layer(inputs), inputs @ layer.weight.T + layer.bias)
