from copy import deepcopy
from functools import partial

import pytest
import torch
from torch import nn

from dqn.deep.acceleration.adam_kernel import KernelAdam
from dqn.deep.learning.optimizers import create_optimizer
from dqn.deep.settings import DQNSettings
from tests.deep.helpers import DEVICES

TORCH_OPTIMIZERS = {
    "adam": torch.optim.Adam,
    "radam": torch.optim.RAdam,
    "rmsprop": partial(torch.optim.RMSprop, alpha=0.95, centered=True),
}
MAX_GRAD_NORMS = [None, 0.05, 1000.0]


def assert_matches_torch(name, max_grad_norm, device="cpu", uses_kernel=False):
    reference = nn.Sequential(nn.Conv2d(3, 4, 2), nn.Flatten(), nn.Linear(16, 2)).to(device)
    network = deepcopy(reference).to(memory_format=torch.channels_last)
    # With a small eps, these optimizers would be invariant to the scale of the gradient.
    torch_optimizer = TORCH_OPTIMIZERS[name](reference.parameters(), lr=0.01, eps=0.1)
    settings = DQNSettings(
        optimizer=name, adam_eps=0.1, rmsprop_eps=0.1, max_grad_norm=max_grad_norm
    )
    optimizer = create_optimizer(network.parameters(), settings)
    if uses_kernel:
        optimizer = KernelAdam(optimizer, bf16_copies={})
    optimizer.set_learning_rate(0.01)
    for inputs in torch.randn(9, 8, 3, 3, 3, device=device):
        optimizer.minimize(network(inputs).square().mean())
        torch_optimizer.zero_grad()
        reference(inputs).square().mean().backward()
        nn.utils.clip_grad_norm_(reference.parameters(), max_grad_norm or torch.inf)
        torch_optimizer.step()
    torch.testing.assert_close(list(network.parameters()), list(reference.parameters()))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("max_grad_norm", MAX_GRAD_NORMS)
@pytest.mark.parametrize("name", TORCH_OPTIMIZERS)
def test_optimizer_matches_torch_with_gradient_clipping(name, max_grad_norm, device):
    assert_matches_torch(name, max_grad_norm, device)


@pytest.mark.parametrize("max_grad_norm", MAX_GRAD_NORMS)
def test_adam_kernel_matches_torch_with_gradient_clipping(max_grad_norm):
    assert_matches_torch("adam", max_grad_norm, uses_kernel=True)


def test_nature_rmsprop_matches_analytic_value():
    weight = nn.Parameter(torch.zeros(()))
    unused_weight = nn.Parameter(torch.zeros(()))
    settings = DQNSettings(optimizer="nature_rmsprop", rmsprop_eps=0.06)
    optimizer = create_optimizer([unused_weight, weight], settings)
    optimizer.set_learning_rate(0.1)
    optimizer.minimize(2 * weight)
    # The mean is 0.1 and the mean square 0.2, so the denominator is sqrt(0.2 - 0.01 + 0.06).
    assert (weight.item(), unused_weight.item()) == pytest.approx((-0.1 * 2 / 0.5, 0))
    assert torch.tensor(1e-40) * 1 > 0  # the caller's handling of denormal floats is restored


def test_detached_loss_raises_while_parameters_are_trainable():
    layer = nn.Linear(2, 1)
    optimizer = create_optimizer(layer.parameters(), DQNSettings())
    with pytest.raises(RuntimeError, match="does not require grad"):
        optimizer.minimize(layer(torch.ones(2)).detach().sum())
