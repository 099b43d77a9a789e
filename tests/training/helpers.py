"""Short runs, failing environments and the comparison of a resumed run with its reference."""

import itertools
from pathlib import Path

from gymnasium.wrappers import TransformObservation, TransformReward

import dqn
from dqn.config import catalog
from dqn.storage.checkpoint import read_checkpoint_metadata
from tests.helpers import StepCounterEnv, have_equal_weights, read_curve_rows

SHORT_RUN = {"total_steps": 1600, "num_envs": 16, "log_interval": 160, "eval__interval": 800}
SINGLE_ENV_DQN_RUN = {
    "num_envs": 1,
    "agent__learning_starts": 50,
    "eval__max_steps": 1,
    "eval__interval": 10**9,
    "log_interval": 100,
}
SMALL_NETWORK = {"agent__hidden_sizes": [16], "agent__batch_size": 16}
OVERRIDES_BY_ALGORITHM = {
    "dqn": {
        **SMALL_NETWORK,
        "agent__learning_starts": 160,
        "agent__buffer_size": 500,
        "agent__update_interval": 32,
        "agent__target_update_interval": 224,
    },
    "pqn": {**SMALL_NETWORK, "agent__rollout_steps": 160},
}
WALL_TIME_KEYS = ("train_seconds", "save_seconds", "seconds_to_optimal")


def get_short_run_overrides(agent):
    """Return `train` overrides for a 1,600-step run in which `agent` performs updates."""
    base_entry = next(iter(catalog.read_inheritance_chain(agent).values()))
    agent_overrides = OVERRIDES_BY_ALGORITHM.get(base_entry["algorithm"], {})
    return SHORT_RUN | agent_overrides | {"eval__episodes": 3, "eval__max_steps": 10}


def assert_runs_are_equal(run, expected_run):
    """Assert equal final weights, best weights, curves and summaries, except for wall times."""
    assert have_equal_weights(run.agent, expected_run.agent)
    best_agent = dqn.load(run.dir / "best.safetensors")
    assert have_equal_weights(best_agent, dqn.load(expected_run.dir / "best.safetensors"))
    assert read_curve_rows(run.dir) == read_curve_rows(expected_run.dir)
    ignored_wall_times = dict.fromkeys(WALL_TIME_KEYS)
    assert run.summary | ignored_wall_times == expected_run.summary | ignored_wall_times


def read_checkpoint_steps(run_directory):
    return read_checkpoint_metadata(Path(run_directory, "checkpoint.zip"), allow=()).steps


def create_faulty_factory(call_index, get_reward=None, get_observation=None):
    """Return a factory of environments that return one invalid value.

    The reward or observation with the index `call_index` is replaced by the result of
    `get_reward()` or `get_observation()`. With `num_envs=1`, index 0 is training's first value:
    the two resets and one step that inspect the environment beforehand have negative indices.
    """

    def create_env():
        env = StepCounterEnv(5)
        call_indices = itertools.count(-1 if get_reward else -3)
        get_faulty_value = get_reward or get_observation

        def transform(value):
            return get_faulty_value() if next(call_indices) == call_index else value

        if get_reward:
            return TransformReward(env, transform)
        return TransformObservation(env, transform, None)

    return create_env
