"""Allocations that do not fit in memory are rejected before they are made."""

from pathlib import Path
from unittest.mock import Mock

import pytest
from gymnasium.spaces import Box

import dqn
from dqn.envs.serial_pool import SerialEnvPool
from dqn.utils import memory
from tests.helpers import StepCounterEnv
from tests.utils.helpers import LargeEnv


@pytest.mark.parametrize("worker_count", [0, 2])
def test_batch_of_large_envs_is_rejected_after_measuring_one_copy(train, monkeypatch, worker_count):
    # Each worker's half of the batch would fit.
    monkeypatch.setattr(memory, "read_free_memory_limits", lambda: [200_000_000])
    message = r"16 environments of 1[789] MB each needs 0.3 GB.* 0.2 GB is free. Lower num_envs"
    with pytest.raises(dqn.UsageError, match=message):
        train("random", LargeEnv, num_envs=16, env__workers=worker_count)
    assert not Path("runs").exists()


def test_memory_error_in_constructor_names_num_envs_and_closes_the_other_envs():
    envs = [Mock(), Mock(), Mock()]
    with pytest.raises(dqn.UsageError, match=r"constructing 3 of a batch of 256.*Lower num_envs"):
        SerialEnvPool.from_factory(Mock(side_effect=[*envs, MemoryError]), Mock(), num_envs=256)
    assert [env.close.call_count for env in envs] == [1, 1, 1]


def test_replay_buffer_above_the_cgroup_limit_is_rejected(monkeypatch):
    monkeypatch.setattr(memory, "read_free_memory_limits", lambda: [3 * 10**9])
    with pytest.raises(dqn.UsageError, match=r"needs 7.1 GB.*Lower agent.buffer_size"):
        dqn.train("dqn", "atari", **{"agent.buffer_size": 1e6})


def test_oversized_map_table_and_network_are_rejected(train, monkeypatch):
    class LargeSpaceEnv(StepCounterEnv):
        observation_space = Box(0, 10**9, (1,), int)

    monkeypatch.setattr(memory, "get_free_memory", lambda: 2 * 10**7)
    with pytest.raises(dqn.UsageError, match=r"40,000 cells needs 0.1 GB.*smaller env.map"):
        train("sarsa", "grid", env__layout=["S" + "." * 198 + "G"] * 200, env__slip=0.1)
    with pytest.raises(dqn.UsageError, match=r"The table needs 64.0 GB.*agent.bins"):
        train("sarsa", LargeSpaceEnv)
    with pytest.raises(dqn.UsageError, match=r"Lower agent.hidden_sizes"):
        train("dqn", "taxi", agent__hidden_sizes=[10_000])
    assert not Path("runs").exists()
