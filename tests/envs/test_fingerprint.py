"""Fingerprints of factories. Their digests name the directories of sweeps, and must not change."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import partial

import gymnasium as gym
import pandas as pd
import pytest
import torch
from gymnasium.wrappers import TransformReward

from dqn.envs.builtin.grid import GridWorld
from dqn.envs.builtin.maximization_bias import MaximizationBias
from dqn.envs.fingerprint import compute_fingerprint


@pytest.mark.parametrize(
    ("factory", "expected"),
    [
        (
            partial(GridWorld, layout=["S..", "SCG"], slip=0.2),
            ("GridWorld(slip=0.2)", "503068f9061b31cf"),
        ),
        (MaximizationBias, ("MaximizationBias", "91783a7b59261ffe")),
    ],
)
def test_fingerprints_of_builtin_envs_are_pinned(factory, expected):
    fingerprint = compute_fingerprint(factory)
    assert (fingerprint.name, fingerprint.digest) == expected


@pytest.mark.parametrize(
    ("env_id", "expected_digest"),
    [("dqn/Maze-v0", "5c9b2e849851652c"), ("dqn/MaximizationBias-v0", "d5901c89cab25675")],
)
def test_digests_of_builtin_entry_points_are_pinned(env_id, expected_digest):
    """The rest of the Gymnasium `EnvSpec` is excluded, since it depends on Gymnasium's version."""

    def create_env():
        env = MaximizationBias()
        env.entry_point = gym.make(f"dqn.worlds:{env_id}").spec.entry_point
        return env

    assert compute_fingerprint(create_env).digest == expected_digest


def test_digest_depends_on_values_in_closures():
    def compute_digest(scale):
        def create_env():
            return TransformReward(gym.make("CartPole-v1"), lambda reward: scale * reward)

        return compute_fingerprint(create_env).digest

    assert compute_digest(2) == compute_digest(2) != compute_digest(3)


def test_digest_ignores_attributes_that_differ_between_instances():
    def create_timestamped_env():
        env = MaximizationBias()
        env.creation_time = time.perf_counter_ns()
        return env

    expected_digest = compute_fingerprint(MaximizationBias).digest
    assert compute_fingerprint(create_timestamped_env).digest == expected_digest


def test_digest_is_independent_of_hash_seed():
    """Python lists the global variables of a function in the order of their hashes."""
    program = """
import gymnasium as gym
from gymnasium.wrappers import TransformReward
from dqn.envs.fingerprint import compute_fingerprint

a, b, c, d, e, f = range(6)

def create_env():
    return TransformReward(gym.make("CartPole-v1"), lambda reward: a + b + c + d + e + f)

print(compute_fingerprint(create_env).digest)
"""
    digests = {
        subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": hash_seed}
        )
        for hash_seed in ("1", "2")
    }
    assert len(digests) == 1


@dataclass(slots=True)
class SlottedPrice:
    price: int


@pytest.mark.parametrize(
    "create_data",
    [lambda price: pd.DataFrame({"day": ["a"], "price": [price]}), torch.tensor, SlottedPrice],
)
def test_digest_depends_on_data_frames_tensors_and_slots(create_data):
    def compute_digest(price):
        env = MaximizationBias()
        env.data = create_data(price)
        return compute_fingerprint(lambda: env).digest

    assert compute_digest(1) == compute_digest(1) != compute_digest(100)


def test_digest_ignores_addresses_in_the_repr_of_a_space():
    class CustomSpace(gym.Space):
        pass

    envs = [MaximizationBias(), MaximizationBias()]
    for env in envs:
        env.mission_space = CustomSpace()
    assert (
        compute_fingerprint(lambda: envs[0]).digest == compute_fingerprint(lambda: envs[1]).digest
    )
