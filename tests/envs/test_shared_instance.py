"""Runs that may construct only one instance of their environment, or only `num_envs` copies."""

import random
import time

import gymnasium as gym
import numpy as np
import pytest

import dqn
from tests.helpers import (
    FINAL_LOG_ONLY,
    SMALL_DQN,
    CorridorEnv,
    TwoObservationEnv,
    have_equal_weights,
    interrupt_training,
    read_curve,
)


class TrackedEnv(CorridorEnv):
    """Appends itself to `instances`, and counts the resets that interrupt an episode."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, instances):
        instances.append(self)
        self.is_closed = self.is_running = False
        self.interruption_count = 0

    def reset(self, *, seed=None, options=None):
        self.interruption_count += self.is_running
        self.is_running = False
        return super().reset(seed=seed)

    def step(self, action):
        assert not self.is_closed
        result = super().step(action)
        self.is_running = not (result[2] or result[3])
        return result

    def render(self):
        assert self.render_mode == "rgb_array"
        return np.zeros((16, 16, 3), np.uint8)

    def close(self):
        self.is_closed = True


def test_single_env_is_constructed_once_and_evaluated_between_episodes(train):
    instances = []
    run = train(
        "q_learning", lambda: TrackedEnv(instances), num_envs=1, total_steps=1000, record="gif"
    )
    [env] = instances
    assert env.is_closed
    assert env.interruption_count <= 2  # after the API check, and by the final evaluation
    assert len(read_curve(run, "eval/mean_reward")) == 10
    assert run.summary["eval_return"] == pytest.approx(CorridorEnv.OPTIMAL_RETURN)
    assert (run.dir / "early.gif").exists()


def test_evaluation_keeps_at_most_num_envs_copies(train):
    instances = []
    open_counts = []

    def count_open_instances(log_step):
        open_counts.append((len(instances), sum(not env.is_closed for env in instances)))

    overrides = {"total_steps": 300, "log_interval": 30, "callback": count_open_instances}
    run = train("random", lambda: TrackedEnv(instances), num_envs=3, **overrides)
    assert set(open_counts) == {(len(instances), 3 + 3)}
    assert all(env.is_closed for env in instances)
    assert run.summary["eval_episodes"] == 20


def test_episodes_do_not_depend_on_the_number_of_evaluation_copies(train):
    class RandomRewardEnv(CorridorEnv):
        def step(self, action):
            return 0, self.np_random.random(), True, False, {}

    def evaluate(num_envs):
        run = train("q_learning", RandomRewardEnv, num_envs=num_envs, total_steps=64)
        return dqn.evaluate(
            run.dir, factory=RandomRewardEnv, eval={"episodes": 45}
        ).returns.tolist()

    expected = evaluate(32)
    assert len(set(expected)) == 45
    assert evaluate(1) == evaluate(7) == expected


def test_evaluation_resets_once_per_episode(train):
    class DatasetEnv(CorridorEnv):
        row = 0

        def reset(self, *, seed=None, options=None):
            self.row += 1
            return super().reset(seed=seed)

        def step(self, action):
            return 0, float(self.row % 20), True, False, {}

    assert train("random", DatasetEnv(), total_steps=50).summary["eval_return"] == 9.5


class GlobalGeneratorEnv(TwoObservationEnv):
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.index = random.randrange(2)
        return self.OBSERVATIONS[self.index], {}


@pytest.mark.parametrize(
    "create_env",
    [
        TwoObservationEnv,
        GlobalGeneratorEnv,
        lambda: gym.wrappers.NormalizeObservation(TwoObservationEnv()),
    ],
)
def test_evaluating_the_shared_instance_does_not_change_training(train, create_env):
    first, second = (
        train(SMALL_DQN, create_env(), total_steps=200, log_interval=200, eval__interval=interval)
        for interval in (25, 200)
    )
    assert have_equal_weights(first.agent, second.agent)


def test_private_generator_does_not_repeat_after_each_evaluation(train):
    draws = []

    class PrivateGeneratorEnv(CorridorEnv):
        def reset(self, *, seed=None, options=None):
            if seed is not None:
                self.generator = np.random.default_rng(seed)
            self.is_seeded = seed is not None
            return 0, {}

        def step(self, action):
            draw = self.generator.random()
            if not self.is_seeded:
                draws.append(draw)
            return 0, 0.0, True, False, {}

    train("random", PrivateGeneratorEnv(), total_steps=100, log_interval=100)
    assert len(set(draws)) == len(draws) >= 90


def test_instance_resumes_and_evaluates_and_is_not_closed(train):
    env = TrackedEnv([])
    with interrupt_training(at_step=500):
        train("q_learning", env, run_dir="run", total_steps=1000)
    assert dqn.train(env=env, resume="run", progress=False).summary["steps"] == 1000
    assert dqn.evaluate("run", factory=env).mean_return == pytest.approx(env.OPTIMAL_RETURN)
    assert not env.is_closed


def test_instance_rejects_num_envs_above_one(train):
    with pytest.raises(dqn.UsageError, match=r"num_envs=4 .* size of 1"):
        train("random", CorridorEnv(), num_envs=4)


def test_digest_of_instance_ignores_earlier_runs_and_timestamps_but_not_edits(train):
    def create_env():
        env = gym.make("CartPole-v1")
        env.unwrapped.start_time = time.time()
        return env

    def compute_digest(env, **overrides):
        run = train("random", env, total_steps=20, eval__episodes=1, **FINAL_LOG_ONLY, **overrides)
        return run.summary["factory_digest"]

    env = create_env()
    expected = compute_digest(create_env, num_envs=2)
    assert compute_digest(env) == compute_digest(env, seed=1) == compute_digest(env) == expected
    env.unwrapped.gravity = 1.6
    assert compute_digest(env) != expected
