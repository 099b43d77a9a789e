"""Write the format-1 fixtures, and the results that tests/storage/test_format1.py expects of them.

It must be run with the release 071cb38, since any other version writes its own format and results:

    PYTHONPATH=CHECKOUT_OF_071cb38 python tests/saved/make_format1.py

It replaces `finished/`, `interrupted/`, `sweeps/` and `expected/` in `format1/`. The runs directly
in `format1/` are only read.
"""

import csv
import json
import shutil
import signal
import sys
import tempfile
from contextlib import chdir, suppress
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

import dqn

FIXTURE_ROOT = Path(__file__).resolve().parent / "format1"
sys.path.insert(0, str(FIXTURE_ROOT))

import user_components  # noqa: E402

EXTENSION_STEPS = 160
SUMMARY_KEYS = (
    "steps",
    "updates",
    "episodes",
    "eval_return",
    "exact_return",
    "best_eval_return",
    "best_steps",
    "steps_to_optimal",
    "extended_from",
)
RUN_DEFAULTS = {
    "total_steps": 320,
    "num_envs": 4,
    "log_interval": 80,
    "eval.interval": 160,
    "eval.episodes": 2,
    "device": "cpu",
    "progress": False,
    "pictures": False,
}
SMALL_DQN = {
    "name": "dqn",
    "hidden_sizes": [4],
    "learning_rate": 0.01,
    "batch_size": 8,
    "buffer_size": 64,
    "learning_starts": 32,
    "update_interval": 8,
    "target_update_interval": 56,
}
OBSERVATIONS = {
    "frozenlake": [0, 4, 9, 14],
    "taxi": [14, 123, 328, 491],
    "cliff": [0, 5, 7, 12],
    "cartpole": [[0, 0, 0, 0], [0.02, 0.3, -0.03, -0.5], [-0.05, -0.4, 0.1, 0.7]],
    "make_corridor": [0, 1, 2, 3],
    "make_normalized_cartpole": [[0, 0, 0, 0], [1, -1, 0.5, -0.5], [-2, 0.5, 1, 1.5]],
    "pong": {"ramp_shape": [3, 4, 36, 36]},
}
SWEEPS = {
    "frozenlake": [
        {"agent": "q_learning", "env": "frozenlake", "agent.initial_value": 0.5},
        {"agent": SMALL_DQN, "env": "frozenlake"},
    ],
    "factory": [{"agent": "q_learning", "env": "make_corridor"}],
}
SWEEP_GRID = {"agent.gamma": [0.9, 0.99], "seed": [0, 1]}
SWEEP_DEFAULTS = RUN_DEFAULTS | {"log_interval": 320, "eval.interval": 320}


def get_env(name):
    """Return the factory called `name` in `user_components`, or else `name` itself."""
    return getattr(user_components, name, name)


def train_finished(name, agent, env, **overrides):
    run_directory = Path("finished", name)
    dqn.train(agent, get_env(env), run_dir=str(run_directory), **RUN_DEFAULTS | overrides)
    return run_directory, env


def train_extended(name, agent, env):
    """Train for half of the default budget, then extend the run to all of it."""
    total_steps = RUN_DEFAULTS["total_steps"]
    run_directory, _ = train_finished(name, agent, env, total_steps=total_steps // 2)
    dqn.train(resume=run_directory, total_steps=total_steps, progress=False)
    return run_directory, env


def train_interrupted(name, agent, env, signal_step=None, **overrides):
    """Train until SIGINT, raised in the step that reaches `signal_step` or else by the callback."""
    run_directory = Path("interrupted", name)
    original_observe = dqn.Agent.observe
    step_count = 0

    def observe_and_signal(self, step):
        nonlocal step_count
        original_observe(self, step)
        step_count += len(step.actions)
        if step_count == signal_step:
            signal.raise_signal(signal.SIGINT)

    with mock.patch.object(dqn.Agent, "observe", observe_and_signal), suppress(KeyboardInterrupt):
        dqn.train(agent, get_env(env), run_dir=str(run_directory), **RUN_DEFAULTS | overrides)
    assert (run_directory / "checkpoint.zip").exists(), f"{name} saved no checkpoint"
    assert not (run_directory / "summary.json").exists(), f"{name} was not interrupted"
    return run_directory, env


def signal_at_log_step(point):
    """Interrupt the run after step 160 is taken, and before its metrics are written."""
    if point.steps == 160:
        signal.raise_signal(signal.SIGINT)


def freeze_first_parameter(point):
    next(point.agent.network.parameters()).requires_grad_(False)


def train_runs():
    """Train the single runs. Return each one's directory and environment name."""
    subclass = SMALL_DQN | {
        "name": user_components.StepHistoryDQN,
        "prioritized": True,
        "n_steps": 3,
    }
    user_agent = {
        "name": user_components.ReplayTableAgent,
        "learning_rate": 0.25,
        "initial_q_value": 1.0,
        "replay_capacity": 14,
    }
    components = SMALL_DQN | {
        "head": user_components.SmoothedTargetHead,
        "sampler": user_components.RetrySampler,
        "exploration": user_components.CorrelatedNoiseExploration,
        "torso": user_components.CenteringTorso,
        "kwargs": {"units": 4},
    }
    # In bf16 the weights would depend on the CPU.
    cnn = SMALL_DQN | {
        "name": "fast_dqn",
        "convolutions": [[2, 4, 4], [2, 3, 3]],
        "precision": "float32",
        "num_atoms": 5,
        "n_steps": 3,
        "buffer_size": 40,
        "adam_eps": 1e-4,
    }
    dyna = {"name": "dyna_q", "planning_steps": 3}
    persistent = SMALL_DQN | {"exploration": "persistent", "epsilon": 0.5}
    binned = {"name": "sarsa", "bins": [2, 2, 4, 4]}
    traces = {
        "name": "sarsa_lambda",
        "initial_value": 1.0,
        "visit_exponent": 0.6,
        "exploration_decay": 0.97,
    }
    pqn = {"name": "pqn", "hidden_sizes": [4], "rollout_steps": 80, "batch_size": 20}
    masks = {"env.action_masks": True}
    time_limit = {"env.kwargs.max_episode_steps": 5}
    return [
        train_interrupted("dqn_subclass", subclass, "frozenlake", signal_step=188),
        train_extended("user_agent", user_agent, "frozenlake"),
        train_interrupted("user_agent", user_agent, "frozenlake", callback=signal_at_log_step),
        train_interrupted("user_components", components, "frozenlake", signal_step=188),
        train_finished("user_components", components, "cartpole"),
        train_interrupted(
            "atari_cnn", cnn, "pong", signal_step=188, num_envs=2, **{"eval.max_steps": 5}
        ),
        train_interrupted("masked_dyna", dyna, "taxi", signal_step=188, **masks),
        train_finished(
            "masked_network", SMALL_DQN | {"hidden_sizes": [2], "n_steps": 2}, "taxi", **masks
        ),
        train_interrupted(
            "normalize_wrappers", SMALL_DQN, "make_normalized_cartpole", signal_step=188
        ),
        train_finished("best_policy", SMALL_DQN, "cartpole", seed=4, **{"eval.interval": 80}),
        train_interrupted("persistent_exploration", persistent, "frozenlake", signal_step=188),
        train_interrupted("sarsa_traces", traces, "frozenlake", signal_step=188, **time_limit),
        train_interrupted("pqn_rollout", pqn, "frozenlake", signal_step=188),
        train_interrupted("binned_table", binned, "cartpole", signal_step=188),
        train_interrupted(
            "plot_history", "q_learning", "cliff", signal_step=268, log_interval=40, pictures=True
        ),
        train_interrupted(
            "frozen_layer",
            SMALL_DQN,
            "frozenlake",
            signal_step=188,
            callback=freeze_first_parameter,
        ),
    ]


def train_sweeps():
    """Run the sweeps. Return their manifest entries, and the first run of each call."""
    entries = {}
    runs = []
    for name, calls in SWEEPS.items():
        sweep_directory = Path("sweeps", name)
        arguments = [SWEEP_DEFAULTS | call for call in calls]
        for call in arguments:
            overrides = call | {"env": get_env(call["env"]), "run_dir": str(sweep_directory)}
            result = dqn.sweep(SWEEP_GRID, **overrides)
            assert not result.failed, result.failed
            first_run, *other_runs = sorted(result.finished)
            runs.append((sweep_directory / first_run.name, call["env"]))
            for run_directory in other_runs:
                (run_directory / "checkpoint.zip").unlink()
        rows = dqn.compare(sweep_directory)[["environment", "label", "seeds", "mean"]]
        entries[name] = {"grid": SWEEP_GRID, "calls": arguments, "rows": rows.to_dict("records")}
    return entries, runs


def remove_optional_files():
    """Delete the event files and best policies, except in the fixtures that test them."""
    for directory in ("finished", "interrupted", "sweeps"):
        for path in Path(directory).rglob("events.out.tfevents.*"):
            if path.parent.name != "binned_table":
                path.unlink()
        for path in Path(directory).rglob("best.safetensors"):
            if path.parent.name not in ("best_policy", "normalize_wrappers"):
                path.unlink()


def build_observations(specification):
    if isinstance(specification, dict):
        shape = specification["ramp_shape"]
        return (np.arange(np.prod(shape)) % 251).astype(np.uint8).reshape(shape)
    return np.array(specification)


def record_policy(path, env):
    """Return the Q-values and the evaluation results of the policy file at `path`."""
    factory = getattr(user_components, env, None)
    agent = dqn.load(path, device="cpu", allow="user_components")
    evaluation = dqn.evaluate(path, factory=factory, allow="user_components")
    return {
        "q_values": agent.q_values(build_observations(OBSERVATIONS[env])).tolist(),
        "mean_return": evaluation.mean_return,
        "exact_return": evaluation.exact_return,
    }


def record_training(run):
    """Return the summary and the curves of a finished `run`, without wall-clock values."""
    with (run.dir / "curves.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["tag"] != "time/fps"]
    result = {
        "summary": {key: run.summary[key] for key in SUMMARY_KEYS},
        "log_steps": sorted({int(row["step"]) for row in rows}),
        "final_metrics": {row["tag"]: round(float(row["value"]), 6) for row in rows},
    }
    if (run.dir / "values.gif").exists():
        with Image.open(run.dir / "values.gif") as animation:
            result["animation_frame_count"] = animation.n_frames
    return result


def record_run(run_directory, env, weights_file):
    """Return the manifest entry of a run, and write its final weights to `weights_file`."""
    factory = getattr(user_components, env, None)
    entry = {
        "factory": env if factory else None,
        "observations": OBSERVATIONS[env],
        "policies": {
            path.name: record_policy(path, env)
            for path in sorted(run_directory.glob("*.safetensors"))
        },
    }
    if not (run_directory / "checkpoint.zip").exists():
        return entry

    weights = {}
    with tempfile.TemporaryDirectory() as temporary_directory:
        copy = shutil.copytree(run_directory, Path(temporary_directory, "run"))
        arguments = {"env": factory, "resume": copy, "allow": "user_components", "progress": False}
        for stage in ("resumed", "extended"):
            if stage == "resumed" and (copy / "summary.json").exists():
                continue
            if stage == "extended":
                step_count = json.loads((copy / "summary.json").read_text())["steps"]
                arguments["total_steps"] = step_count + EXTENSION_STEPS
            run = dqn.train(**arguments)
            entry[stage] = record_training(run)
            weights |= {f"{stage}/{key}": value for key, value in run.agent.state_dict().items()}
    np.savez_compressed(weights_file, **weights)
    return entry | {"total_steps": arguments["total_steps"], "weights": weights_file.as_posix()}


def write_manifest(path, entries):
    """Write `entries` as JSON, with one line per entry."""
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items()]
    Path(path).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    # Relative paths keep this machine's directories out of the saved configs.
    with chdir(FIXTURE_ROOT):
        for directory in ("finished", "interrupted", "sweeps", "expected"):
            shutil.rmtree(directory, ignore_errors=True)
        Path("expected").mkdir()
        runs = [
            (path.parent, "cliff" if "name: cliff" in path.read_text() else "frozenlake")
            for path in sorted(Path().glob("*/config.yaml"))
        ]
        runs += train_runs()
        sweep_entries, sweep_runs = train_sweeps()
        remove_optional_files()

        run_entries = {}
        for run_directory, env in runs + sweep_runs:
            weights_file = Path("expected", "-".join(run_directory.parts) + ".npz")
            run_entries[run_directory.as_posix()] = record_run(run_directory, env, weights_file)
        write_manifest("expected/runs.json", run_entries)
        write_manifest("expected/sweeps.json", sweep_entries)


if __name__ == "__main__":
    main()
