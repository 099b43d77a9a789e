"""Learning is independent of the units of observations and rewards."""

from contextlib import contextmanager

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete

import dqn
from dqn.config.resolve import resolve_config
from dqn.core.agent import AgentContext
from dqn.core.spaces import Spaces
from dqn.deep.normalization import ObservationStatistics, ValueScale
from dqn.deep.reward_variance import RewardVariance
from tests.deep.helpers import create_network
from tests.helpers import FINAL_LOG_ONLY, SMALL_DQN, TwoObservationEnv, create_step

DEVIATIONS_PER_SPREAD = 3  # standard deviations that are mapped to 1
CPU = torch.device("cpu")
SMALL_NETWORK = {"hidden_sizes": [8, 8], "batch_size": 16, "learning_rate": 0.003}
SMALL_REPLAY = {"learning_starts": 40, "update_interval": 8, "target_update_interval": 64}


class RandomWalkEnv(gym.Env):
    """Its rewards grow a hundredfold during a run, and its last coordinate starts as a constant."""

    observation_space = Box(-np.inf, np.inf, (3,), np.float64)
    action_space = Discrete(2)

    def __init__(self, gains, offsets, reward_scale):
        self.gains, self.offsets, self.reward_scale = gains, offsets, reward_scale
        self.total_steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.append(self.np_random.normal(size=2), 0)
        return self.gains * self.state + self.offsets, {}

    def step(self, action):
        self.total_steps += 1
        self.state[:2] += self.np_random.normal(action - 0.5, 0.3, size=2)
        self.state[2] = self.state[0] * (self.total_steps > 30)
        magnitude = 0 if self.total_steps < 20 else 1 if self.total_steps < 50 else 100
        reward = self.reward_scale * magnitude * np.tanh(self.state[0])
        return self.gains * self.state + self.offsets, reward, abs(self.state[1]) > 2, False, {}


@pytest.mark.parametrize(
    ("seed", "agent"),
    list(
        enumerate(
            [
                {"name": "dqn", "loss": "huber", "max_grad_norm": 0.5},
                {"name": "fast_dqn"},
                {"name": "c51", "dueling": True, "noisy": True, "munchausen": True},
                {"name": "iqn"},
                {"name": "qr_dqn"},
                {"name": "munchausen_dqn"},
                {"name": "pqn", "rollout_steps": 32},
            ]
        )
    ),
    ids=str,
)
def test_q_values_follow_a_change_of_units(train, seed, agent):
    generator = np.random.default_rng(seed)
    gains = 10 ** generator.uniform(-2, 3, 3)
    offsets = gains * generator.uniform(-5, 5, 3)
    reward_scale = 10 ** generator.uniform(-4, 4)
    states = generator.normal(size=(8, 3))
    settings = agent | SMALL_NETWORK | ({} if agent["name"] == "pqn" else SMALL_REPLAY)

    def train_and_compute_q_values(gains, offsets, reward_scale):
        run = train(
            settings | {"epsilon": 1},  # so that rounding errors cannot change an action
            lambda: RandomWalkEnv(gains, offsets, reward_scale),
            total_steps=320,
            num_envs=4,
            eval={"episodes": 1, "max_steps": 1},
            **FINAL_LOG_ONLY,
        )
        return dqn.load(run.dir).q_values(gains * states + offsets) / reward_scale

    expected = train_and_compute_q_values(gains=1, offsets=0, reward_scale=1)
    actual = train_and_compute_q_values(gains, offsets, reward_scale)
    np.testing.assert_allclose(actual, expected, atol=2e-3 * np.abs(expected).max())


def test_q_values_are_in_reward_units_and_replay_keeps_raw_data(train):
    batches = []

    def read_replay(log_step):
        batches.append(log_step.agent.replay.gather(torch.arange(200)))

    def create_env():
        return gym.wrappers.TransformReward(TwoObservationEnv(), lambda reward: 1e4 * reward)

    agent = SMALL_DQN | {"gamma": 0}
    run = train(agent, create_env, total_steps=800, callback=read_replay, **FINAL_LOG_ONLY)
    q_values = run.agent.q_values(TwoObservationEnv.OBSERVATIONS)
    np.testing.assert_allclose(q_values, [[1e4, 0], [0, 1e4]], atol=300)
    assert set(batches[0].observations.flatten().tolist()) == {110, 120}
    assert set(batches[0].returns.flatten().tolist()) == {0, 1e4}


def test_dict_features_are_standardized_and_category_codes_span_zero_to_one():
    space = Dict(
        {"image": Box(0, 255, (7, 7, 2), np.uint8), "mode": Discrete(2), "size": Box(0, 1e4, (2,))}
    )
    spaces = Spaces(space, Discrete(2))
    network = create_network(spaces, normalize_observations=True)
    generator = np.random.default_rng(0)
    observations = {
        "image": generator.integers([1, 0], [9, 3], (50, 7, 7, 2), np.uint8),
        "mode": generator.integers(2, size=50),
        "size": np.float32(np.c_[generator.normal(5000, 30, 50), np.full(50, 7)]),
    }
    ObservationStatistics(spaces, network).add_observations(observations)

    torso = network.torso[0]
    leaves = spaces.split_observations(observations)
    pixels = torso.parts[0].preprocess_images(torch.from_numpy(spaces.encode_images(leaves)[0]))
    np.testing.assert_allclose(pixels, (observations["image"] - [1, 0]) / [7, 2], atol=1e-6)
    sizes = observations["size"][:, 0].astype(np.float64)
    one_hot = np.eye(2)[observations["mode"]]
    expected = np.c_[
        one_hot, (sizes - sizes.mean()) / (DEVIATIONS_PER_SPREAD * sizes.std()), np.zeros(50)
    ]
    features = torso.normalizer(torch.from_numpy(spaces.encode_features(leaves)))
    np.testing.assert_allclose(features, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("rewards", "expected"),
    [
        ([2, -4], 3),
        ([0] * 999 + [5], 5),
        ([1e-9] * 999 + [60], 2),  # the lower bound: 60 / MAX_NORMALIZED_REWARD
    ],
)
def test_value_scale_is_the_mean_nonzero_magnitude_with_a_lower_bound(rewards, expected):
    scale = ValueScale(CPU)
    scale.add_rewards(np.array(rewards, np.float64))
    assert scale.compute_estimate() == pytest.approx(expected)


@contextmanager
def create_trained_agent(**settings):
    """Yield a DQN on three states that has been trained on rewards of -1."""
    config, _ = resolve_config({"agent": SMALL_DQN | settings, "env": "frozenlake"})
    agent = dqn.DQN(config.agent, AgentContext(Spaces(Discrete(3), Discrete(2)), total_steps=10**4))
    with agent.allocate_training_resources():
        for _ in range(80):
            agent.learn()
            agent.observe(create_step((0, 0, -1, 1, True, False)))
        yield agent


@pytest.mark.parametrize(
    "settings", [{}, {"dueling": True, "noisy": True}, {"head": "iqn"}, {"head": "qr"}], ids=str
)
def test_change_of_value_scale_preserves_online_and_target_q_values(settings):
    with create_trained_agent(**settings) as agent:
        states = torch.arange(3)
        target_network = agent._selected_learner.target_network

        def compute_target_q_values():
            return agent.head.q_values(target_network(states)) * agent.get_value_scale()

        expected, expected_target = agent.q_table(), compute_target_q_values()
        agent.observe(create_step((0, 0, 1e4, 1, True, False)))
        assert agent.get_value_scale() > 100
        np.testing.assert_allclose(agent.q_table(), expected, atol=1e-5)
        np.testing.assert_allclose(compute_target_q_values(), expected_target, atol=1e-5)


def test_support_that_the_user_sets_stays_in_reward_units():
    with create_trained_agent(head="c51", v_min=-30, v_max=50, num_atoms=3) as agent:
        agent.observe(create_step((0, 0, 1e4, 1, True, False)))
        assert agent.return_distributions([0]).returns[0, 0] == pytest.approx([-30, 10, 50])


def test_adaptive_support_drops_old_returns_and_keeps_the_minimum_reward():
    with create_trained_agent(head="c51", gamma=0.9) as agent:

        def observe_and_get_lower_bound(reward, step_count):
            for _ in range(step_count):
                agent.observe(create_step((0, 0, reward, 0, False, False)))
            return agent.return_distributions([0]).returns.min()

        assert observe_and_get_lower_bound(reward=-5, step_count=100) <= -50
        assert -10 < observe_and_get_lower_bound(reward=1, step_count=200) <= -5


def test_custom_head_disables_normalize_values_by_default():
    class CustomHead(dqn.Head):
        pass

    agent = {"name": "dqn", "head": CustomHead}
    assert not resolve_config({"agent": agent})[0].agent.normalize_values
    assert resolve_config({"agent": agent | {"normalize_values": True}})[0].agent.normalize_values


@pytest.mark.parametrize("agent_name", ["dqn_nature", "rainbow", "pqn"])
def test_paper_presets_do_not_normalize_on_atari(agent_name):
    settings = resolve_config({"agent": agent_name, "env": "atari"})[0].agent
    assert (settings.normalize_observations, settings.normalize_values) == (False, False)


def test_only_pairs_with_noisy_rewards_are_downweighted():
    variance = RewardVariance(num_states=2, num_actions=2, device=CPU)
    states, actions = np.array([0, 0, 1, 1]), np.array([1, 1, 0, 0])
    variance.add_rewards(states, actions, np.array([0.0, 6, -50, -50]), value_scale=10)
    # The variance of 9 equals (0.3 * 10) ** 2, so the weight is (1 + 1) ** -2.
    np.testing.assert_allclose(variance.weights, [[1, 0.25], [1, 1]])
    variance.add_rewards(states, actions, np.array([0.0, 1e6, -50, -50]), value_scale=10)
    np.testing.assert_allclose(variance.weights, [[1, 0.001], [1, 1]])
