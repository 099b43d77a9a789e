"""Action masks apply to exploration, to the greedy action and to every type of TD target."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from gymnasium.wrappers import TimeLimit

import dqn
from dqn.core.action_selection import compute_expected_q, sample_actions
from dqn.core.rng import create_rng_state
from tests.helpers import create_seed

TABULAR_AGENTS = ["q_learning", "sarsa", "expected_sarsa", "double_q", "q_lambda", "dyna_q"]
NETWORK_SETTINGS = {"hidden_sizes": [16], "batch_size": 32}
DQN_SETTINGS = NETWORK_SETTINGS | {
    "name": "dqn",
    "learning_starts": 64,
    "update_interval": 16,
    "target_update_interval": 64,
}


class MaskedActionsEnv(gym.Env):
    """Every reward is -1, so a masked action keeps a higher Q-value than any allowed one."""

    observation_space = Discrete(2)
    action_space = Discrete(3)
    masks = ([0, 1, 1], [1, 0, 0])

    def reset(self, *, seed=None, options=None):
        self.state = 0
        return 0, {"action_mask": self.masks[0]}

    def step(self, action):
        assert self.masks[self.state][action]
        self.state = 1 - self.state
        return self.state, -1.0, False, False, {"action_mask": self.masks[self.state]}


@pytest.mark.parametrize(
    "agent",
    [
        *({"name": name} for name in TABULAR_AGENTS),
        DQN_SETTINGS,
        DQN_SETTINGS | {"double": True, "n_steps": 2, "head": "c51"},
        DQN_SETTINGS | {"munchausen": True, "munchausen_temperature": 0.003},
        NETWORK_SETTINGS | {"name": "pqn", "rollout_steps": 64, "learning_rate": 0.05},
    ],
    ids=str,
)
def test_masked_actions_are_neither_taken_nor_bootstrapped_from(train, agent):
    run = train(
        agent | {"gamma": 0.5, "epsilon": 0.7},
        lambda: TimeLimit(MaskedActionsEnv(), 5),
        env__action_masks=True,
        total_steps=4000,
        num_envs=8,
    )
    masks = np.array(MaskedActionsEnv.masks, bool)
    assert run.agent.q_table()[masks] == pytest.approx(-2, abs=0.03)
    assert run.summary["eval_return"] == -5

    loaded_agent = dqn.load(run.dir)
    assert loaded_agent.predict(1, deterministic=True, action_masks=masks[1])[0] == 0
    states = np.zeros(50, int)
    assert 0 not in loaded_agent.predict(states, action_masks=masks[states])[0]
    with pytest.raises(dqn.UsageError, match="Pass action_masks"):
        loaded_agent.predict(1)
    with pytest.raises(dqn.UsageError, match="trained with action masks"):
        dqn.evaluate(run.dir, factory=MaskedActionsEnv, env={"action_masks": False})


@pytest.mark.parametrize(("temperature", "policy"), [(0.0, [0, 0, 1]), (1.0, [0.25, 0, 0.75])])
def test_masked_action_probabilities_match_analytic_values(temperature, policy):
    q_values = np.log([[1.0, 900.0, 3.0]])
    masks = np.array([[True, False, True]])
    epsilon = 0.2
    probabilities = epsilon * np.array([0.5, 0, 0.5]) + (1 - epsilon) * np.array(policy)

    rows = np.zeros(40_000, np.int64)
    rng_state = create_rng_state(create_seed())
    actions = sample_actions(q_values, rows, epsilon, temperature, rng_state, masks[rows])
    assert np.bincount(actions) / len(rows) == pytest.approx(probabilities, rel=0.05)
    expectation = compute_expected_q(q_values, 0, epsilon, temperature, masks, 0)
    assert expectation == pytest.approx(probabilities @ q_values[0])


@pytest.mark.parametrize(
    ("masks", "message"),
    [
        (([1, 1], [1, 1]), "for each of the 3 actions"),
        (([1, 2, 0], [1, 1, 1]), "a 0 or 1"),
        (([1, 1, 1], [0, 0, 0]), "allows no action"),
        ((None, None), "is missing"),
    ],
)
def test_invalid_masks_raise_usage_error(train, monkeypatch, masks, message):
    monkeypatch.setattr(MaskedActionsEnv, "masks", masks)
    with pytest.raises(dqn.UsageError, match=message):
        train("q_learning", MaskedActionsEnv, env__action_masks=True)


def test_action_masks_setting_is_rejected_for_env_without_masks(train):
    with pytest.raises(dqn.UsageError, match="is missing"):
        train("q_learning", "frozenlake", env__action_masks=True)
