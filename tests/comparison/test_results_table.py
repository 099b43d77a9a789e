"""The columns of the DataFrame that `compare` returns."""

import pytest

import dqn
from tests.comparison.helpers import write_fake_run


def test_atari_scores_are_human_normalized():
    write_fake_run("1", 14.6, env="pong", env__game="pong")
    write_fake_run("2", 307.3, env="atari", env__game="MsPacman")
    write_fake_run("3", 6951.6, seed=1, env="atari", env__game="ms_pacman")
    assert dqn.compare("runs")["human_normalized"].tolist() == pytest.approx([0.5, 1])


def test_rows_of_trained_runs_report_regret_parameters_and_memory(train):
    tabular_run = train("q_learning", "taxi", total_steps=51_200)
    dqn_run = train(
        "dqn", "taxi", total_steps=5120, agent__learning_starts=128, agent__buffer_size=1000
    )
    table = dqn.compare("runs").set_index("label")

    tabular_row = table.loc["q_learning"]
    assert tabular_row["regret"] == pytest.approx(7.93 - tabular_run.summary["exact_return"])
    assert tabular_row[["parameters", "memory_mb", "seeds_optimal"]].tolist() == [3000, 0.048, 0]

    parameter_count = 501 * 128 + 129 * 6
    assert table.loc["dqn", "parameters"] == dqn_run.summary["parameters"] == parameter_count
    # There are five float32 copies: weights, gradients, two Adam moments and the target network.
    replay_bytes = 36_000
    expected_megabytes = (5 * 4 * parameter_count + replay_bytes) / 1e6
    assert table.loc["dqn", "memory_mb"] == pytest.approx(expected_megabytes, rel=0.02)
