"""Exported ONNX policies and Q-tables, against the agents that they were exported from."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from torch import nn

import dqn
from dqn.cli import main
from tests.helpers import SHORT_ATARI_RUN, ContextualBanditEnv

onnxruntime = pytest.importorskip("onnxruntime")

SMALL_DQN = {
    "name": "dqn",
    "precision": "float32",
    "learning_starts": 16,
    "update_interval": 16,
    "batch_size": 8,
    "hidden_sizes": [16, 16],
}
IMAGE_SPACE = Box(0, 255, (40, 38, 3), np.uint8)
FINITE_SPACE = Tuple([Discrete(3, start=2), MultiDiscrete([2, 3], start=[-1, 4]), MultiBinary(2)])


class BatchNormTorso(nn.Sequential):
    def __init__(self, shape, settings):
        super().__init__(nn.Linear(shape[0], 8), nn.BatchNorm1d(8), nn.Tanh())


def assert_onnx_matches_agent(run_directory, input_names=("observation",), masks=None):
    """Export the run, and compare ONNX Runtime with the agent at batch sizes 1 and 7."""
    assert main(["export", str(run_directory), "--out", "policy.onnx"]) == 0
    assert b"site-packages" not in Path("policy.onnx").read_bytes()
    session = onnxruntime.InferenceSession("policy.onnx")
    agent = dqn.load(run_directory)
    spaces = agent.spaces
    spaces.observation.seed(0)
    for batch_size in (1, 7):
        samples = [spaces.observation.sample() for _ in range(batch_size)]
        observations = spaces.stack_observations(samples)
        leaves = spaces.split_observations(observations)
        inputs = {
            name: leaf.astype(space.dtype)
            for name, space, leaf in zip(input_names, spaces.leaf_spaces, leaves, strict=True)
        }
        if masks is not None:
            inputs["action_mask"] = masks[:batch_size]
        actions, q_values = session.run(["action", "q_values"], inputs)

        assert q_values == pytest.approx(agent.q_values(observations), abs=1e-5, rel=1e-4)
        expected_actions, _ = agent.predict(
            observations, deterministic=True, action_masks=inputs.get("action_mask")
        )
        assert np.array_equal(actions, expected_actions)
    assert [output.name for output in session.get_outputs()] == ["action", "q_values"]
    assert np.ptp(q_values, axis=0).max() > 1e-4  # the Q-values depend on the observation


@pytest.mark.parametrize(
    ("settings", "observation_space", "input_names"),
    [
        ({"head": "c51", "noisy": True, "dueling": True}, Discrete(9, start=-3), ["observation"]),
        (
            {"head": "qr", "layer_norm": True},
            FINITE_SPACE,
            ["observation.0", "observation.1", "observation.2"],
        ),
        ({"torso": BatchNormTorso}, Box(0, 200, (3,), np.uint8), ["observation"]),
        ({"torso": "mlp"}, Box(-1, 1, (2, 6, 6), np.float64), ["observation"]),
        (
            {"torso": "data_efficient", "conv_layer_norm": True, "random_shift": 2},
            IMAGE_SPACE,
            ["observation"],
        ),
        (
            {"head": "iqn", "torso": "impala", "spectral_norm": True, "impala_pool": 3},
            IMAGE_SPACE,
            ["observation"],
        ),
        (
            {"head": "iqn", "torso": "small"},
            Dict(image=MultiBinary((6, 6, 2)), cell=Discrete(3), speed=Box(-1, 1, ())),
            ["observation.image", "observation.cell", "observation.speed"],
        ),
    ],
    ids=lambda value: str(value)[:40],
)
def test_onnx_matches_network_for_each_head_and_torso(
    train, settings, observation_space, input_names
):
    action_space = MultiDiscrete([2, 2], start=[1, 5])
    run = train(
        SMALL_DQN | settings,
        lambda: ContextualBanditEnv(observation_space, action_space),
        total_steps=64,
        num_envs=8,
        log_interval=64,
    )
    assert_onnx_matches_agent(run.dir, input_names)


def test_onnx_matches_nature_cnn_on_stacked_frames(train):
    run = train("fast_dqn", "atari", agent__precision="float32", **SHORT_ATARI_RUN)
    assert_onnx_matches_agent(run.dir)


def test_onnx_matches_table_with_action_masks(train):
    run = train("q_learning", "taxi", total_steps=50_000, env__action_masks=True)
    masks = np.eye(7, 6, dtype=bool) | np.eye(7, 6, -3, dtype=bool)
    assert_onnx_matches_agent(run.dir, masks=masks)


def test_onnx_and_csv_match_table_with_bins(train):
    space = Dict(a=Box(-2, 2, (2,)), b=Discrete(2, start=3))
    agent = {"name": "q_learning", "bins": 2, "bin_ranges": [[-1, 1]], "initial_value": 0.5}
    run = train(agent, lambda: ContextualBanditEnv(space, Discrete(2, start=7)), total_steps=640)
    assert_onnx_matches_agent(run.dir, ["observation.a", "observation.b"])

    dqn.export(run.dir, "table.csv")
    table = pd.read_csv("table.csv")
    assert list(table) == ["observation_0", "observation_1", "observation_2", "q_7", "q_8"]
    expected_centers = [[-0.5, -0.5, 3], [-0.5, -0.5, 4], [-0.5, 0.5, 3]]
    assert table.iloc[:3, :3].to_numpy().tolist() == expected_centers
    observations = {"a": table.iloc[:, :2].to_numpy(), "b": table["observation_2"].to_numpy()}
    assert table.iloc[:, 3:].to_numpy() == pytest.approx(run.agent.q_values(observations))


@pytest.mark.parametrize("agent", ["q_learning", "dqn"])
def test_csv_and_npy_contain_q_values_of_every_state(train, agent):
    run = train(agent, "blackjack", total_steps=5200, eval__episodes=1, log_interval=5200)
    dqn.export(run.dir, "table.csv")
    dqn.export(run.dir, "table.npy")
    table = pd.read_csv("table.csv")
    q_table = np.load("table.npy")
    assert q_table.shape == (32 * 11 * 2, 2)
    assert table[["q_0", "q_1"]].to_numpy() == pytest.approx(q_table)
    state = (20 * 11 + 10) * 2
    assert table.iloc[state, :3].tolist() == [20, 10, 0]
    assert q_table[state] == pytest.approx(run.agent.q_values(([20], [10], [0]))[0], abs=1e-6)


@pytest.mark.parametrize(
    ("agent", "file_name", "message"),
    [
        ("dqn", "table.csv", "has no Q-table"),
        ("random", "policy.onnx", "at random"),
        ("dqn", "policy.pt", ".onnx"),
    ],
)
def test_unsupported_export_raises_and_writes_no_file(train, agent, file_name, message):
    run = train(agent, "cartpole", total_steps=1100, log_interval=1100, eval__episodes=1)
    with pytest.raises(dqn.UsageError, match=message):
        dqn.export(run.dir, file_name)
    assert [path.name for path in Path().iterdir()] == ["runs"]
