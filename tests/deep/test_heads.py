import math

import numpy as np
import pytest
import torch
from torch import tensor

from dqn.deep.heads.base import Target
from dqn.deep.heads.categorical import project_distribution
from dqn.deep.heads.factory import create_head
from dqn.deep.heads.quantile import compute_quantile_huber_loss
from dqn.deep.settings import DQNSettings
from tests.helpers import create_step


def compute_loss_and_priority(outputs, next_outputs, reward=1.0, discount=0.5, **settings):
    target = Target(tensor([[reward]]), tensor([[discount]]), tensor([next_outputs]))
    losses, priorities = create_head(DQNSettings(**settings)).losses(tensor([outputs]), target)
    return losses.item(), priorities.item()


def test_scalar_losses_match_analytic_values():
    assert compute_loss_and_priority([2.0], [8.0], loss="squared") == (4.5, 3)
    assert compute_loss_and_priority([2.0], [8.0], loss="huber") == (2.5, 3)
    assert compute_loss_and_priority([5.5], [8.0], loss="huber") == (0.125, 0.5)


def test_c51_loss_matches_analytic_value():
    # The atoms 0, 2, 4 move to 1, 2, 3, so 0.2, 0.2, 0.6 are projected to 0.1, 0.6, 0.3.
    logits = [math.log(probability) + 7 for probability in (0.5, 0.25, 0.25)]
    loss, priority = compute_loss_and_priority(
        logits, [0.2, 0.2, 0.6], head="c51", num_atoms=3, v_min=0, v_max=4
    )
    assert loss == pytest.approx(0.1 * math.log(2) + 0.9 * math.log(4))
    kl_divergence = sum(p * math.log(p / q) for p, q in ((0.1, 0.5), (0.6, 0.25), (0.3, 0.25)))
    assert priority == pytest.approx(kl_divergence, 1e-5)


def test_quantile_losses_match_analytic_values():
    # The targets are 0.5 and 4. The quantile 1 has the errors -0.5 and 3; 2 has -1.5 and 2.
    def compute_expected_loss(first_fraction, second_fraction):
        first_loss = (1 - first_fraction) * 0.125 + first_fraction * 2.5
        second_loss = (1 - second_fraction) * 1 + second_fraction * 1.5
        return (first_loss + second_loss) / 2

    loss, _ = compute_loss_and_priority([1.0, 2.0], [-1.0, 6.0], head="qr", num_quantiles=2)
    assert loss == compute_expected_loss(0.25, 0.75)
    loss, _ = compute_loss_and_priority([1.0, 2.0, 0.1, 0.6], [-1.0, 6.0, 0.3, 0.9], head="iqn")
    assert loss == pytest.approx(compute_expected_loss(0.1, 0.6))


@pytest.mark.parametrize(
    ("head", "outputs", "next_outputs"),
    [("qr", [1.0, 2.0], [-1.0, 6.0]), ("iqn", [1.0, 2.0, 0.1, 0.6], [-1.0, 6.0, 0.3, 0.9])],
)
def test_quantile_priority_is_the_loss_or_the_absolute_td_error(head, outputs, next_outputs):
    settings = {"head": head, "num_quantiles": 2}
    loss, priority = compute_loss_and_priority(outputs, next_outputs, **settings)
    assert priority == loss
    # The errors are -0.5 and -1.5 for the first target, and 3 and 2 for the second.
    assert compute_loss_and_priority(
        outputs, next_outputs, quantile_priority="td_error", **settings
    ) == (loss, (2 + 5) / 2)


@pytest.mark.parametrize("kappa", [0.01, 1.0, 3.0])
def test_quantile_loss_and_gradient_match_autograd(kappa):
    torch.manual_seed(0)
    quantiles = torch.randn(3, 4).requires_grad_()
    fractions = torch.rand(3, 4)
    targets = torch.randn(3, 5)
    expected = torch.zeros(3)
    for row, i, j in np.ndindex(3, 4, 5):
        error = targets[row, j] - quantiles[row, i]
        huber = error**2 / 2 if abs(error) <= kappa else kappa * (abs(error) - kappa / 2)
        expected[row] += abs(fractions[row, i] - float(error.detach() < 0)) * huber / kappa / 5
    actual = compute_quantile_huber_loss(quantiles, fractions, targets, kappa)
    torch.testing.assert_close(actual, expected)
    weights = tensor([1.0, 0.5, 2.0])
    torch.testing.assert_close(
        torch.autograd.grad(actual, quantiles, weights),
        torch.autograd.grad(expected, quantiles, weights),
    )


@pytest.mark.parametrize("seed", range(10))
def test_projection_matches_the_formula_in_the_c51_paper(seed):
    torch.manual_seed(seed)
    atom_count = 2 + seed
    v_min, v_max = -2, atom_count - 3
    atoms = torch.linspace(v_min, v_max, atom_count)
    probabilities = torch.rand(6, atom_count).softmax(1)
    # Integer rewards land exactly on atoms, where the paper's pseudocode drops their mass.
    rewards = tensor([0, 1, -1, 30, -30, 0.37]).unsqueeze(1)
    discounts = tensor([1, 1, 0, 0.5, 0.9, 0.81]).unsqueeze(1)
    returns = rewards + discounts * atoms
    expected = torch.zeros(6, atom_count)
    for row, j in np.ndindex(6, atom_count):
        position = min(max(returns[row, j].item(), v_min), v_max) - v_min
        for k in range(atom_count):
            expected[row, k] += probabilities[row, j] * max(0, 1 - abs(position - k))
    torch.testing.assert_close(project_distribution(returns, probabilities, atoms), expected)


@pytest.mark.parametrize(
    ("settings", "terminated", "expected_bounds"),
    [
        ({}, True, (-5 - 0.2 * 5, 8 + 0.2 * 13)),  # step 1 sets v_min, step 2 sets v_max
        ({"v_max": 3}, True, (-6, 3)),
        ({}, False, (-6, 22 / 3 + 0.2 * 37 / 3)),  # 8, then -5, 8, -5, ... forever
    ],
)
def test_adaptive_support_covers_the_observed_returns(settings, terminated, expected_bounds):
    head = create_head(DQNSettings(head="c51", gamma=0.5, **settings))
    head.observe(create_step((0, 0, -5, 0, False, False)))
    head.observe(create_step((0, 0, 8, 0, terminated, not terminated)))
    assert head.atoms[[0, -1]].tolist() == pytest.approx(expected_bounds)
