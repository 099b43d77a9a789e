import math

import pytest
import torch

from dqn.deep.heads.factory import create_head
from dqn.deep.learning.targets import Batch, TargetHyperparameters, compute_td_target
from dqn.deep.settings import BUILTIN_HEADS, DQNSettings

# From state 0, action 1 leads to state 1. The second transition terminates.
BATCH = Batch(
    observations=torch.tensor([0, 0]),
    actions=torch.tensor([1, 1]),
    returns=torch.tensor([[1.0], [2.5]]),
    discounts=torch.tensor([[0.5], [0.0]]),
    next_observations=torch.tensor([1, 1]),
)
FIRST_ACTION_ONLY = torch.tensor([[True, False]] * 2)
MUNCHAUSEN = {"munchausen": True, "munchausen_temperature": 1, "munchausen_scale": 0.5}
LN2 = math.log(2)
LN3 = math.log(3)


def create_lookup_network(outputs_by_state):
    table = torch.tensor(outputs_by_state)
    return lambda states, noise: table.view(*table.shape[:2], -1)[states]


def compute_target(online_outputs, target_outputs, batch=BATCH, **settings):
    settings = DQNSettings(**settings)
    return compute_td_target(
        create_lookup_network(online_outputs),
        create_lookup_network(target_outputs),
        create_head(settings),
        batch,
        TargetHyperparameters.from_settings(settings),
    )


def compute_scalar_targets(*arguments, **settings):
    target = compute_target(*arguments, **settings)
    return (target.returns + target.discounts * target.ahead).flatten().tolist()


def test_default_double_and_masked_targets_match_analytic_values():
    tables = [[99.0, 2.0], [50.0, 30.0]], [[77.0, 66.0], [4.0, 8.0]]
    assert compute_scalar_targets(*tables) == [1 + 0.5 * 8, 2.5]
    assert compute_scalar_targets(*tables, double=True) == [1 + 0.5 * 4, 2.5]
    first_allowed = BATCH._replace(next_masks=FIRST_ACTION_ONLY)
    assert compute_scalar_targets(*tables, first_allowed) == [1 + 0.5 * 4, 2.5]
    second_allowed = BATCH._replace(next_masks=~FIRST_ACTION_ONLY)
    assert compute_scalar_targets(*tables, second_allowed, double=True)[0] == 1 + 0.5 * 8


def test_munchausen_targets_match_analytic_values():
    # The action taken has probability 1/2. In the next state the probabilities are 1/4 and 3/4.
    tables = [[9.0, 0.0], [5.0, 5.0]], [[7.0, 7.0], [0.0, LN3]]
    bonus = -0.5 * LN2
    soft_value = math.log(1 + 3)
    expected = [1 + bonus + 0.5 * soft_value, 2.5 + bonus]
    assert compute_scalar_targets(*tables, **MUNCHAUSEN) == pytest.approx(expected)

    clipped = compute_scalar_targets(*tables, **MUNCHAUSEN, munchausen_clip=-0.2)
    assert clipped[1] == pytest.approx(2.5 - 0.1)

    # With double, the online network's uniform policy weights the target network's values.
    double = compute_scalar_targets(*tables, **MUNCHAUSEN, double=True)
    assert double[0] == pytest.approx(1 + bonus + 0.5 * (LN3 / 2 + LN2))

    # With one allowed action there is no bonus, no entropy and no NaN.
    masked_batch = BATCH._replace(masks=~FIRST_ACTION_ONLY, next_masks=FIRST_ACTION_ONLY)
    assert compute_scalar_targets(*tables, masked_batch, **MUNCHAUSEN) == [1, 2.5]


def test_online_network_gives_only_the_munchausen_bonus():
    # The action taken has probability 1/4 under the online network, and 1/2 under the target's.
    tables = [[LN3, 0.0], [5.0, 5.0]], [[7.0, 7.0], [0.0, LN3]]
    bonus = 0.5 * math.log(1 / 4)
    actual = compute_scalar_targets(
        *tables, **MUNCHAUSEN, munchausen_network="online", munchausen_clip=-2
    )
    assert actual == pytest.approx([1 + bonus + 0.5 * math.log(1 + 3), 2.5 + bonus])


def test_munchausen_mixes_c51_probabilities_instead_of_logits():
    # Both actions have the mean 0, so each has probability 1/2.
    logits = [[[0.0, 0.0, 0.0]] * 2, [[0.0, LN2, 0.0], [LN2, 0.0, LN2]]]
    c51 = {"head": "c51", "num_atoms": 3, "v_min": -1, "v_max": 1}
    target = compute_target(logits, logits, **MUNCHAUSEN, **c51)
    assert target.ahead[0].tolist() == pytest.approx([0.325, 0.35, 0.325])
    assert target.returns[0].item() == pytest.approx(1 - 0.5 * LN2 + 0.5 * LN2)


def compute_target_with_equal_networks(head, **settings):
    torch.manual_seed(0)
    width = 1 if head == "scalar" else 4
    outputs = torch.randn(2, 2, 4)[:, :, :width].tolist()
    return compute_target(outputs, outputs, head=head, num_atoms=4, num_quantiles=4, **settings)


@pytest.mark.parametrize("head", BUILTIN_HEADS)
def test_double_with_equal_networks_equals_the_default_target(head):
    actual = compute_target_with_equal_networks(head, double=True)
    torch.testing.assert_close(actual, compute_target_with_equal_networks(head), rtol=0, atol=0)


@pytest.mark.parametrize("head", BUILTIN_HEADS)
def test_munchausen_without_bonus_or_temperature_equals_the_default_target(head):
    actual = compute_target_with_equal_networks(
        head, munchausen=True, munchausen_scale=0, munchausen_temperature=1e-8
    )
    torch.testing.assert_close(actual, compute_target_with_equal_networks(head))
