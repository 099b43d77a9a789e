"""Runs and sweeps saved in format 1 give the same results as in the release that saved them.

The fixtures and expected results come from tests/saved/make_format1.py.
"""

import csv
import importlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import dqn
from dqn.config.resolve import resolve_config
from dqn.training.raw_config import load_raw_config

FIXTURE_ROOT = Path(__file__).resolve().parents[1] / "saved" / "format1"
RUNS = json.loads((FIXTURE_ROOT / "expected" / "runs.json").read_text())
SWEEPS = json.loads((FIXTURE_ROOT / "expected" / "sweeps.json").read_text())
RESUMABLE_RUNS = [name for name, expected in RUNS.items() if "extended" in expected]
FINISHED_RUNS = [name for name in RESUMABLE_RUNS if "resumed" not in RUNS[name]]
USER_MODULE = "user_components"
# Absolute tolerance: above float32 rounding on another CPU, and far below the effect of lost state.
NETWORK_TOLERANCE = 1e-5
NORMALIZED_REWARD_RUN = "interrupted/normalize_wrappers"  # 0.1.0 reported its normalized returns


@pytest.fixture(autouse=True)
def make_user_module_importable(monkeypatch):
    monkeypatch.syspath_prepend(FIXTURE_ROOT)


def get_factory(name):
    """Return the environment factory called `name` in the user module, or None."""
    return getattr(importlib.import_module(USER_MODULE), name or "", None)


def copy_fixture(name, tmp_path):
    """Return a copy of the fixture `name`, whose files are newer than the user module."""
    return shutil.copytree(FIXTURE_ROOT / name, tmp_path / "copy", copy_function=shutil.copy)


def build_observations(specification):
    if isinstance(specification, dict):
        shape = specification["ramp_shape"]
        return (np.arange(np.prod(shape)) % 251).astype(np.uint8).reshape(shape)
    return np.array(specification)


def read_curves(run_directory):
    with (run_directory / "curves.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def read_files(directory):
    """Return a dict from each file path below `directory` to (content, modification time)."""
    paths = [path for path in directory.rglob("*") if path.is_file()]
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths}


def resume_run(name, run_directory, **overrides):
    factory = get_factory(RUNS[name]["factory"])
    return dqn.train(
        env=factory, resume=run_directory, allow=USER_MODULE, progress=False, **overrides
    )


def run_sweep(name, sweep_directory, **grid_overrides):
    """Repeat the calls that made the sweep `name`. Return the finished runs' directories.

    DQN's defaults have changed since format 1, so its call reads them from a run's config.yaml.
    """
    grid = SWEEPS[name]["grid"] | grid_overrides
    finished = []
    for call in SWEEPS[name]["calls"]:
        if call["agent"] != "q_learning":
            call = call | {"config": min(sweep_directory.glob("*_dqn_*/config.yaml"))}
        env = get_factory(call["env"]) or call["env"]
        result = dqn.sweep(grid, **call | {"env": env, "run_dir": str(sweep_directory)})
        assert result.failed == {}
        finished += result.finished
    return sorted(finished)


def get_tolerance(agent):
    return 0 if "table" in agent.state_dict() else NETWORK_TOLERANCE


def assert_weights_match(agent, expected_weights, tolerance):
    weights = agent.state_dict()
    assert weights.keys() == expected_weights.keys()
    for key, expected in expected_weights.items():
        np.testing.assert_allclose(
            weights[key], expected, rtol=0, atol=tolerance, err_msg=key, strict=True
        )


def convert_to_raw_returns(results):
    """Return recorded CartPole `results` with the returns before `NormalizeReward`."""
    metrics = dict(results["final_metrics"])
    del metrics["rollout/ep_rew_mean"]  # its window includes episodes from before the resume
    raw_return = metrics["eval/mean_reward"] = metrics["eval/mean_ep_length"]
    summary = results["summary"] | {"eval_return": raw_return, "best_eval_return": raw_return}
    return results | {"summary": summary, "final_metrics": metrics}


def assert_run_matches(run, name, stage):
    """Compare `run` with the results recorded for the fixture `name` after `stage`."""
    with np.load(FIXTURE_ROOT / RUNS[name]["weights"]) as archive:
        keys = [key for key in archive if key.startswith(f"{stage}/")]
        expected_weights = {key.removeprefix(f"{stage}/"): archive[key] for key in keys}
    for agent in (run.agent, dqn.load(run.dir, device="cpu", allow=USER_MODULE)):
        assert_weights_match(agent, expected_weights, get_tolerance(agent))

    expected = RUNS[name][stage]
    if name == NORMALIZED_REWARD_RUN:
        expected = convert_to_raw_returns(expected)
    for key, value in expected["summary"].items():
        assert run.summary[key] == pytest.approx(value), key

    rows = read_curves(run.dir)
    log_steps = [int(row["step"]) for row in rows if row["tag"] == "time/fps"]
    assert log_steps == expected["log_steps"]
    final_metrics = {row["tag"]: float(row["value"]) for row in rows}
    for tag, value in expected["final_metrics"].items():
        assert final_metrics[tag] == pytest.approx(value, rel=1e-3, abs=1e-4), tag

    if "animation_frame_count" in expected:
        with Image.open(run.dir / "values.gif") as animation:
            assert animation.n_frames == expected["animation_frame_count"]


def test_every_run_outside_the_sweeps_has_expected_results():
    run_directories = [path.parent for path in FIXTURE_ROOT.rglob("config.yaml")]
    names = {path.relative_to(FIXTURE_ROOT).as_posix() for path in run_directories}
    assert names >= RUNS.keys()
    assert {name for name in names if not name.startswith("sweeps/")} <= RUNS.keys()


@pytest.mark.parametrize("name", RUNS)
def test_policy_loads_with_recorded_q_values(name):
    observations = build_observations(RUNS[name]["observations"])
    for file_name, expected in RUNS[name]["policies"].items():
        agent = dqn.load(FIXTURE_ROOT / name / file_name, device="cpu", allow=USER_MODULE)
        np.testing.assert_allclose(
            agent.q_values(observations), expected["q_values"], rtol=0, atol=get_tolerance(agent)
        )


@pytest.mark.parametrize("name", RUNS)
def test_policy_evaluates_to_recorded_return(name):
    factory = get_factory(RUNS[name]["factory"])
    for file_name, expected in RUNS[name]["policies"].items():
        result = dqn.evaluate(FIXTURE_ROOT / name / file_name, factory=factory, allow=USER_MODULE)
        expected_return = expected["mean_return"]
        if name == NORMALIZED_REWARD_RUN:  # CartPole's raw return is the episode's length
            expected_return = result.lengths.mean()
        assert result.mean_return == pytest.approx(expected_return)
        assert result.exact_return == pytest.approx(expected["exact_return"])


@pytest.mark.parametrize("name", RESUMABLE_RUNS)
@pytest.mark.usefixtures("disable_env_snapshots")  # the recorded extensions restarted episodes
def test_run_resumes_and_extends_to_recorded_weights(name, tmp_path):
    run_directory = copy_fixture(name, tmp_path)
    original_rows = read_curves(run_directory)
    if "resumed" in RUNS[name]:
        assert_run_matches(resume_run(name, run_directory), name, "resumed")
    run = resume_run(name, run_directory, total_steps=RUNS[name]["total_steps"])
    assert_run_matches(run, name, "extended")
    assert read_curves(run_directory)[: len(original_rows)] == original_rows


@pytest.mark.parametrize("name", FINISHED_RUNS)
def test_resuming_finished_run_changes_no_file(name, tmp_path):
    run_directory = copy_fixture(name, tmp_path)
    original_files = read_files(run_directory)
    run = resume_run(name, run_directory)
    assert run.summary == json.loads((run_directory / "summary.json").read_text())
    assert read_files(run_directory) == original_files


@pytest.mark.parametrize("name", [name for name in RUNS if name not in RESUMABLE_RUNS])
def test_run_without_checkpoint_cannot_be_extended(name, tmp_path):
    with pytest.raises(dqn.UsageError, match="checkpoint"):
        resume_run(name, copy_fixture(name, tmp_path), total_steps=10**6)


def test_best_policy_is_kept_when_extension_scores_lower(tmp_path):
    name = "finished/best_policy"
    run_directory = copy_fixture(name, tmp_path)
    best_weights = dqn.load(run_directory / "best.safetensors").state_dict()
    run = resume_run(name, run_directory, total_steps=RUNS[name]["total_steps"])
    assert run.summary["eval_return"] < run.summary["best_eval_return"]
    assert_weights_match(dqn.load(run_directory / "best.safetensors"), best_weights, tolerance=0)


def test_frozen_parameter_stays_frozen_without_the_callback(tmp_path):
    name = "interrupted/frozen_layer"
    run_directory = copy_fixture(name, tmp_path)
    original_weights = dqn.load(run_directory).state_dict()
    weights = resume_run(name, run_directory).agent.state_dict()
    unchanged = [key for key in weights if np.array_equal(weights[key], original_weights[key])]
    assert len(unchanged) == 1


def test_resuming_keeps_tensorboard_events(tmp_path):
    name = "interrupted/binned_table"
    run_directory = copy_fixture(name, tmp_path)
    [event_file] = run_directory.glob("events.out.tfevents.*")
    original_events = event_file.read_bytes()
    resume_run(name, run_directory)
    assert event_file.read_bytes().startswith(original_events)


@pytest.mark.parametrize("name", SWEEPS)
def test_finished_sweep_is_reused(name, tmp_path):
    sweep_directory = copy_fixture(f"sweeps/{name}", tmp_path)
    run_directories = sorted(sweep_directory.iterdir())
    original_files = read_files(sweep_directory)
    assert run_sweep(name, sweep_directory) == run_directories
    assert sorted(sweep_directory.iterdir()) == run_directories
    files = read_files(sweep_directory)
    assert files.items() >= original_files.items()
    assert {path.name for path in files.keys() - original_files.keys()} <= {"provenance.json"}

    rows = dqn.compare(sweep_directory).to_dict("records")
    for row, expected in zip(rows, SWEEPS[name]["rows"], strict=True):
        assert {key: row[key] for key in expected} == pytest.approx(expected)


@pytest.mark.parametrize("name", SWEEPS)
def test_compare_pools_added_seed_into_existing_rows(name, tmp_path):
    sweep_directory = copy_fixture(f"sweeps/{name}", tmp_path)
    original_files = read_files(sweep_directory)
    seeds = [*SWEEPS[name]["grid"]["seed"], 2]
    finished = run_sweep(name, sweep_directory, seed=seeds)
    assert len(finished) == len(seeds) * len(SWEEPS[name]["rows"])
    assert read_files(sweep_directory).items() >= original_files.items()

    frame = dqn.compare(sweep_directory)
    rows = zip(frame["environment"], frame["label"], frame["seeds"], strict=True)
    expected_rows = [(row["environment"], row["label"], len(seeds)) for row in SWEEPS[name]["rows"]]
    assert sorted(rows) == sorted(expected_rows)


def test_sweep_resumes_unfinished_run_in_its_directory(tmp_path):
    sweep_directory = copy_fixture("sweeps/factory", tmp_path)
    run_directories = sorted(sweep_directory.iterdir())
    [checkpoint] = sweep_directory.glob("*/checkpoint.zip")
    original_rows = read_curves(checkpoint.parent)
    (checkpoint.parent / "summary.json").unlink()
    assert run_sweep("factory", sweep_directory) == run_directories
    assert read_curves(checkpoint.parent) == original_rows


def test_atari_config_trains_again_with_its_own_resets():
    path = FIXTURE_ROOT / "interrupted" / "atari_cnn" / "config.yaml"
    config, _ = resolve_config(load_raw_config({"config": path}))
    assert not config.env.standard_resets
