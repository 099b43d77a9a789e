"""Truncated or corrupted files are detected, and never loaded as different weights."""

from pathlib import Path

import numpy as np
import pytest

import dqn
from tests.helpers import have_equal_weights, interrupt_training, snapshot_directory


@pytest.mark.parametrize("file_name", ["checkpoint.zip", "agent.safetensors"])
def test_truncation_or_bit_flip_is_reported_unless_harmless(train, file_name):
    with interrupt_training(at_step=200):
        train("dyna_q", "frozenlake", run_dir="a", total_steps=400, num_envs=8, log_interval=400)
    original_contents = {path: path.read_bytes() for path in Path("a").iterdir()}
    corrupted_path = Path("a", file_name)

    def load_agent():
        return dqn.train(resume="a").agent if file_name == "checkpoint.zip" else dqn.load("a")

    expected_agent = load_agent()
    rng = np.random.default_rng(0)
    rejected_count = 0
    for trial in range(120):
        for path in Path("a").iterdir():
            path.unlink()
        for path, content in original_contents.items():
            path.write_bytes(content)

        content = bytearray(original_contents[corrupted_path])
        byte_index = rng.integers(len(content))
        bit_index = rng.integers(8)
        is_truncated = trial % 4 == 0
        if is_truncated:
            content = content[:byte_index] if trial else b""
        else:
            content[byte_index] ^= 1 << bit_index
        corrupted_path.write_bytes(content)

        expected_snapshot = snapshot_directory("a")
        try:
            assert have_equal_weights(load_agent(), expected_agent)
            assert not is_truncated
        except dqn.UsageError as error:
            assert f"{corrupted_path} is corrupted" in str(error)
            assert snapshot_directory("a") == expected_snapshot
            rejected_count += 1
    assert rejected_count > 100
