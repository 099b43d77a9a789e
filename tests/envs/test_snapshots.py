"""A restored environment must continue exactly as the original one does."""

import random
import re
import socket
from collections import deque

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers

import dqn
from dqn.envs.snapshots import MAX_ARRAY_BYTES, SnapshotCodec

START = np.zeros(2)


class Counter:
    def __init__(self):
        self.value = 0


class Walk(gym.Env):
    """Uses a shared constant, a view, an alias, a helper object and four kinds of generator."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = gym.spaces.Discrete(2)

    def __init__(self, label="walk"):
        self.label = label
        self.position = START
        self.buffer = np.zeros(4)
        self.view = self.buffer[:2]
        self.counter = Counter()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.generators = [random.Random(int(self.np_random.integers(99)))]
        self.generators.append(np.random.RandomState(self.np_random.integers(99)))
        self.history = self.alias = deque(maxlen=3)
        self.position, self.visited = START, set()
        return self.position, {}

    def step(self, action):
        noise = sum(generator.random() for generator in [*self.generators, self.np_random, random])
        self.history.append(np.float32(noise))
        self.buffer += action
        self.counter.value += 1
        self.visited.add((int(action), len(self.alias)))
        self.position = self.position + sum(self.alias) + len(self.visited)
        reward = float(self.view.sum() + self.counter.value)
        return self.position, reward, noise > 3, False, {}


def collect_steps(env, count):
    random.seed(0)
    results = []
    for index in range(count):
        observation, *rest, _ = env.step(index % 2)
        results.append((np.asarray(observation).tolist(), *rest))
        if rest[1] or rest[2]:
            env.reset()
    return results


@pytest.mark.parametrize(
    "create_env",
    [
        Walk,
        lambda: gym.make("Acrobot-v1"),
        lambda: gym.make("MountainCar-v0"),
        lambda: gym.make("Blackjack-v1"),
        lambda: wrappers.FrameStackObservation(
            wrappers.NormalizeReward(wrappers.NormalizeObservation(gym.make("CartPole-v1"))), 3
        ),
    ],
)
def test_restored_env_continues_like_the_original(create_env):
    original, restored = create_env(), create_env()
    original_codec, restored_codec = SnapshotCodec(original), SnapshotCodec(restored)
    original.reset(seed=0)
    restored.reset(seed=1)
    collect_steps(original, 37)
    snapshot = original_codec.create_snapshot()
    assert restored_codec.matches_snapshot(snapshot)
    restored_codec.load_snapshot(snapshot)
    assert collect_steps(restored, 250) == collect_steps(original, 250)
    assert not START.any()


def test_snapshot_omits_constant_attributes_and_matches_only_equal_ones():
    env = Walk("secret")
    codec = SnapshotCodec(env)
    env.reset(seed=0)
    assert "secret" not in codec.create_snapshot()
    assert not SnapshotCodec(Walk("other")).matches_snapshot(codec.create_snapshot())


@pytest.mark.parametrize(
    "create_value",
    [
        lambda env: socket.socket.__new__(socket.socket),
        lambda env: Counter(),
        lambda env: env.buffer[2:],
        lambda env: np.zeros(MAX_ARRAY_BYTES + 1, np.uint8),
    ],
)
def test_other_data_has_no_snapshot(create_value):
    env = Walk()
    codec = SnapshotCodec(env)
    env.extra = create_value(env)
    assert codec.create_snapshot() is None


@pytest.mark.parametrize("value", [re.compile("a"), iter([]), {}.keys(), str.lower, object()])
def test_native_object_of_the_constructor_has_no_snapshot(value):
    assert SnapshotCodec(Walk(value)).create_snapshot() is None


SIMULATOR = {"time": 0}


class ExternalWalk(Walk):
    def step(self, action):
        SIMULATOR["time"] += action
        observation, _, terminated, truncated, info = super().step(action)
        return observation, float(SIMULATOR["time"]), terminated, truncated, info


@pytest.mark.parametrize(("env_class", "expected"), [(Walk, []), (ExternalWalk, [40])])
def test_summary_lists_the_steps_at_which_episodes_restarted(train, env_class, expected):
    run = train("random", env_class, total_steps=40, num_envs=2)
    resumed = dqn.train(env=env_class, resume=run.dir, total_steps=80, progress=False)
    assert resumed.summary["episodes_restarted_at"] == expected
