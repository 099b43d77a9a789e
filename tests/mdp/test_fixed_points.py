"""The Q-values that an agent's settings converge to."""

from dataclasses import dataclass

import pytest

from dqn.core.settings import NoSettings
from dqn.deep.settings import DQNSettings
from dqn.mdp.fixed_points import compute_fixed_point, read_objective
from dqn.mdp.model import convert_table_to_model
from dqn.mdp.solvers import compute_optimal_q_values

REFERENCE_GAMMA = 0.99


@dataclass(frozen=True)
class CustomSettings:
    gamma: float = 0.5
    clip_rewards: bool = False


def compute_first_state_q_values(settings, table):
    model = convert_table_to_model(table, start_probabilities=[1.0])
    reference_q = compute_optimal_q_values(model, REFERENCE_GAMMA)
    return compute_fixed_point(read_objective(settings), model, REFERENCE_GAMMA, reference_q)[0]


@pytest.mark.parametrize(
    ("clip", "expected_suboptimal_q"), [(-1.0, -0.5 - 0.9), (-100.0, 1 - 1.5 / (1 - 0.9))]
)
def test_munchausen_fixed_point_widens_action_gap(clip, expected_suboptimal_q):
    """The factor is 1 / (1 - alpha) for an unclipped bonus (Vieillard et al., 2020, Theorem 2)."""
    table = {0: {0: [(1, 0, 1.0, True)], 1: [(1, 0, -0.5, True)]}}
    settings = DQNSettings(munchausen=True, munchausen_clip=clip)
    q_values = compute_first_state_q_values(settings, table)
    assert q_values == pytest.approx([1, expected_suboptimal_q], abs=1e-5)


@pytest.mark.parametrize(
    ("settings", "expected_q"),
    [
        (NoSettings(), 3 / (1 - REFERENCE_GAMMA)),
        (CustomSettings(), 3 / (1 - 0.5)),
        (CustomSettings(clip_rewards=True), 1 / (1 - 0.5)),
    ],
)
def test_fixed_point_uses_gamma_and_clip_rewards_of_custom_settings(settings, expected_q):
    self_loop_table = {0: {0: [(1, 0, 3.0, False)]}}
    assert compute_first_state_q_values(settings, self_loop_table) == pytest.approx([expected_q])
