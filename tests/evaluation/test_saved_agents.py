"""Loading a saved agent, and evaluating it with `dqn.evaluate` and with Stable-Baselines3."""

import json

import numpy as np
import pytest

import dqn
from tests.helpers import REPOSITORY_ROOT, SHORT_ATARI_RUN

SAVED_RUN_DIRECTORIES = sorted(
    path.parent for path in REPOSITORY_ROOT.glob("tests/saved/*/*/summary.json")
)


@pytest.mark.parametrize(
    ("agent", "env", "overrides"),
    [
        ("q_learning", "frozenlake", {"total_steps": 50_000}),
        ("fast_dqn", "cartpole", {"total_steps": 3000}),
        ("fast_dqn", "pong", SHORT_ATARI_RUN),
    ],
)
def test_loaded_agent_reproduces_q_values_and_evaluation(train, agent, env, overrides):
    run = train(agent, env, **overrides)
    observations = np.array([run.agent.spaces.observation.sample() for _ in range(5)])
    expected_q_values = run.agent.q_values(observations)
    for path in (run.dir, str(run.dir / "agent.safetensors")):
        assert np.array_equal(dqn.load(path).q_values(observations), expected_q_values)
    assert dqn.evaluate(run.dir).mean_return == run.summary["eval_return"]


def test_predict_accepts_single_and_batched_observations_and_explores_by_default(train):
    agent = train("q_learning", "taxi", total_steps=500_000, agent__exploration_final_eps=0.6).agent
    greedy_action = agent.q_values([123]).argmax()
    action, state = agent.predict(123, deterministic=True)
    assert (action, np.shape(action), state) == (greedy_action, (), None)
    actions, _ = agent.predict(np.full(10_000, 123))
    assert (actions == greedy_action).mean() == pytest.approx(0.4 + 0.6 / 6, abs=0.02)


@pytest.mark.parametrize("agent", ["q_learning", "dqn"])
def test_sb3_evaluate_policy_accepts_loaded_agent(train, agent):
    pytest.importorskip("stable_baselines3")
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    loaded_agent = dqn.load(train(agent, "taxi").dir)
    mean_return, _ = evaluate_policy(loaded_agent, make_vec_env("Taxi-v4", 4, seed=0), 200)
    assert mean_return == pytest.approx(7.93, abs=0.7)


def test_load_reports_missing_newer_and_corrupted_policy_files(train, monkeypatch):
    path = train("q_learning", "frozenlake", total_steps=100).dir / "agent.safetensors"
    with pytest.raises(dqn.UsageError, match=r"no saved agent.*Did you mean runs.frozenlake"):
        dqn.load("runs")
    with monkeypatch.context() as patch, pytest.raises(dqn.UsageError, match="newer release"):
        patch.setattr("dqn.storage.versions.FORMAT_VERSION", 0)
        dqn.load(path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(dqn.UsageError, match="corrupted"):
        dqn.load(path)


@pytest.mark.parametrize("run_directory", SAVED_RUN_DIRECTORIES, ids=lambda path: path.name)
def test_run_saved_in_released_format_reproduces_its_exact_return(run_directory):
    summary = json.loads((run_directory / "summary.json").read_text())
    assert dqn.evaluate(run_directory).exact_return == pytest.approx(summary["exact_return"])
