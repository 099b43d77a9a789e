"""Wrappers whose state changes in training: Gymnasium's Normalize wrappers, and custom ones."""

import json
from collections import Counter, deque
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from gymnasium import wrappers

import dqn
from dqn.envs.normalize_wrappers import read_observation_normalization
from dqn.envs.wrapper_attributes import WrapperAttributes
from tests.helpers import FINAL_LOG_ONLY, SMALL_DQN, CorridorEnv, TwoObservationEnv, read_curve

SHORT_RUN = {"total_steps": 600, **FINAL_LOG_ONLY}


def clip_observations(env):
    return wrappers.TransformObservation(env, lambda values: values.clip(-0.5, 0.7), None)


@pytest.mark.parametrize("num_envs", [1, 2])
def test_policy_takes_raw_observations_and_returns_are_raw(train, num_envs):
    def create_env():
        env = wrappers.NormalizeReward(wrappers.NormalizeObservation(TwoObservationEnv()))
        return wrappers.ClipReward(env, -0.1, 0.1)

    run = train(SMALL_DQN, create_env, num_envs=num_envs, **SHORT_RUN)
    for agent in (run.agent, dqn.load(run.dir), dqn.load(run.dir / "best.safetensors")):
        assert agent.predict(TwoObservationEnv.OBSERVATIONS, deterministic=True)[0].tolist() == [
            0,
            1,
        ]
        assert agent.predict(TwoObservationEnv.OBSERVATIONS[1], deterministic=True)[0] == 1
    assert run.summary["eval_return"] == 2
    assert read_curve(run, "rollout/ep_rew_mean")[600] > 1.5
    assert dqn.play(run.dir, factory=create_env, text=True) == [2]


def test_exports_take_raw_observations(train):
    agent = {"name": "q_learning", "bins": 2, "bin_ranges": [[-2, 2]], "learning_rate": 0.5}
    run = train(
        agent, lambda: wrappers.NormalizeObservation(TwoObservationEnv()), num_envs=1, **SHORT_RUN
    )
    dqn.export(run.dir, "policy.onnx")
    session = onnxruntime.InferenceSession("policy.onnx")
    actions, q_values = session.run(None, {"observation": TwoObservationEnv.OBSERVATIONS})
    assert actions.tolist() == [0, 1]
    np.testing.assert_allclose(q_values, run.agent.q_values(TwoObservationEnv.OBSERVATIONS))
    dqn.export(run.dir, "table.csv")
    bin_centers = np.loadtxt("table.csv", delimiter=",", skiprows=1)[:, 0]
    np.testing.assert_allclose(bin_centers, [110, 120], atol=1)


@pytest.mark.parametrize(
    "wrap",
    [
        wrappers.RecordEpisodeStatistics,
        clip_observations,
        lambda env: wrappers.FlattenObservation(wrappers.FrameStackObservation(env, 3)),
    ],
)
def test_saved_normalization_equals_that_of_the_wrappers(wrap):
    normalized_env = wrappers.NormalizeObservation(gym.make("CartPole-v1"))
    normalized_env.obs_rms.mean[:], normalized_env.obs_rms.var[:] = 0.01, [1e-4, 1e-3, 1, 1e-2]
    normalized_env.update_running_mean = False
    env = wrap(normalized_env)
    raw_env = (
        gym.make("CartPole-v1") if wrap is clip_observations else wrap(gym.make("CartPole-v1"))
    )
    env.reset(seed=0)
    raw_env.reset(seed=0)
    normalization = read_observation_normalization(env)
    actual = normalization.normalize_observations(raw_env.step(1)[0])
    np.testing.assert_allclose(actual, env.step(1)[0], rtol=1e-5)


def test_transformation_of_normalized_observations_is_rejected(train):
    def create_env():
        env = wrappers.NormalizeObservation(TwoObservationEnv())
        return wrappers.TransformObservation(env, np.tanh, None)

    with pytest.raises(dqn.UsageError, match="Apply NormalizeObservation last"):
        train("dqn", create_env)


class SubtractRunningMean(gym.ObservationWrapper):
    """Without its state, it maps the first episode's observations to 0."""

    def __init__(self, env):
        super().__init__(env)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (1,))
        self.total, self.count = np.zeros(1), 0

    def observation(self, observation):
        self.total += observation
        self.count += 1
        return np.float32(observation - self.total / self.count)


@pytest.mark.parametrize("worker_count", [0, 1])
def test_custom_wrapper_is_evaluated_with_its_training_state(train, worker_count):
    def create_env():
        return SubtractRunningMean(TwoObservationEnv())

    agent = {"name": "q_learning", "bins": 2, "bin_ranges": [[-1, 1]], "learning_rate": 0.1}
    run = train(agent, create_env, num_envs=20, total_steps=4000, env__workers=worker_count)
    assert run.summary["eval_return"] == 2
    assert dqn.evaluate(run.dir, factory=create_env, env={"workers": 0}).mean_return == 2


def test_only_changed_numeric_attributes_are_copied():
    def create_wrapper(port):
        wrapper = gym.Wrapper(CorridorEnv())
        wrapper.__class__ = type("CustomWrapper", (gym.Wrapper,), {})
        wrapper.token = "secret"
        wrapper.client = SimpleNamespace(port=port, scale=np.float32(1))
        wrapper.window = deque(maxlen=2)
        wrapper.visits = Counter()
        return wrapper, WrapperAttributes(wrapper)

    source, source_attributes = create_wrapper(port=7001)
    source.token = "another secret"
    source.client.scale = np.float32(2.5)
    source.window.extend([1, 2, 3])
    source.visits[(1, "left")] += 4
    text = json.dumps(source_attributes.get_changes())
    assert "secret" not in text
    assert "7001" not in text

    destination, destination_attributes = create_wrapper(port=7002)
    destination_attributes.load(json.loads(text))
    assert destination.client == SimpleNamespace(port=7002, scale=np.float32(2.5))
    assert (destination.window, destination.window.maxlen) == (deque([2, 3]), 2)
    assert (destination.visits[1, "left"], destination.visits["missing"]) == (4, 0)


def test_loading_does_not_write_into_the_environments_data(train):
    dataset = np.arange(3, dtype=np.float32).reshape(3, 1)

    class DatasetEnv(TwoObservationEnv):
        def step(self, action):
            _, *rest = super().step(action)
            return dataset[self.np_random.integers(3)], *rest

    class StoreLastObservation(gym.ObservationWrapper):
        def observation(self, observation):
            self.previous = observation
            return observation

    train("random", lambda: StoreLastObservation(DatasetEnv()), total_steps=42, num_envs=2)
    assert dataset.ravel().tolist() == [0, 1, 2]
    assert TwoObservationEnv.OBSERVATIONS.ravel().tolist() == [110, 120]


def test_shared_instance_saves_the_wrapper_state_of_training_only(train):
    class ResetCountReward(gym.Wrapper):
        """Makes the episode return equal to the reset count, capped at 60."""

        def __init__(self):
            super().__init__(TwoObservationEnv())
            self.reset_count = 0

        def reset(self, **arguments):
            self.reset_count = min(self.reset_count + 1, 60)
            return self.env.reset(**arguments)

        def step(self, action):
            observation, _, *rest = self.env.step(action)
            return observation, self.reset_count / 2, *rest

    env = ResetCountReward()
    run = train("random", env, total_steps=40, eval__episodes=3)
    assert env.reset_count == 2 + 1 + 20  # API check and fingerprint, initial reset, episodes
    assert run.summary["eval_return"] == dqn.evaluate(run.dir, factory=ResetCountReward).mean_return
    for total_steps in (200, 220):  # reset_count stays at 60 during the second resume
        dqn.train(env=env, resume=run.dir, total_steps=total_steps, progress=False)
    assert dqn.evaluate(run.dir, factory=ResetCountReward).mean_return == 60
